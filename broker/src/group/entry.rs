//! All that is known under one group id: the members, by either protocol, and the offsets.

use std::collections::BTreeSet;

use corelane_protocol::Str;

use super::{
    classic::Classic,
    consumer::Consumer,
    context::Context,
    offsets::Offsets,
    record::{Change, ConsumerChange},
    transactional::Pending,
};

#[derive(Default)]
pub(super) struct Group {
    pub kind: Kind,
    pub offsets: Offsets,
    pub pending: Pending,
    /// Whether it has had offsets since its last tombstone.
    had_offsets: bool,
}

pub(super) enum Kind {
    Classic(Classic),
    Consumer(Consumer),
}

/// A group that only stores offsets counts as a classic one that nobody has joined.
impl Default for Kind {
    fn default() -> Self {
        Self::Classic(Classic::default())
    }
}

impl Group {
    pub fn record(&mut self, change: Change, cx: &mut Context<'_, '_>) {
        self.replay(cx.write(change), None);
    }

    /// Compaction drops older records, so any record may be the first of its group.
    pub fn replay(&mut self, change: Change, transaction: Option<i64>) {
        match (change, &mut self.kind) {
            (Change::Offset { topic, partition, value }, _) => {
                self.had_offsets |= value.is_some();
                match (transaction, value) {
                    (Some(producer_id), Some(value)) => {
                        self.pending.add(&topic, partition, producer_id, value)
                    }
                    (_, value) => {
                        self.pending.overtake(&topic, partition, value.is_none());
                        self.offsets.replay(&topic, partition, value);
                    }
                }
            }
            (Change::Classic(None), Kind::Classic(_))
            | (Change::Consumer(ConsumerChange::Epoch(None)), Kind::Consumer(_)) => {
                (self.kind, self.had_offsets) = (Kind::default(), false);
            }
            (Change::Classic(None), Kind::Consumer(_)) => {}
            (Change::Classic(Some(value)), Kind::Classic(classic)) => classic.replay(value),
            (change @ Change::Classic(_), Kind::Consumer(_)) => {
                self.kind = Kind::default();
                self.replay(change, None);
            }
            (Change::Consumer(change), Kind::Consumer(consumer)) => consumer.replay(change),
            (Change::Consumer(change), Kind::Classic(_)) if change.is_tombstone() => {}
            (change @ Change::Consumer(_), Kind::Classic(_)) => {
                self.kind = Kind::Consumer(Consumer::default());
                self.replay(change, None);
            }
        }
    }

    /// Nothing of it is left to remember.
    pub fn is_vacant(&self) -> bool {
        !self.had_offsets
            && self.offsets.is_empty()
            && self.pending.is_empty()
            && matches!(&self.kind, Kind::Classic(classic) if classic.is_untouched())
    }

    pub fn has_members(&self) -> bool {
        match &self.kind {
            Kind::Classic(classic) => classic.has_members(),
            Kind::Consumer(consumer) => !consumer.members.is_empty(),
        }
    }

    /// `None` if the members' metadata does not tell.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<Str>> {
        match &self.kind {
            Kind::Classic(classic) => classic.subscribed_topics(),
            Kind::Consumer(consumer) => Some(consumer.subscribed_topics()),
        }
    }

    pub fn meet_deadlines(&mut self, cx: &mut Context<'_, '_>) {
        match &mut self.kind {
            Kind::Classic(classic) => classic.meet_deadlines(cx),
            Kind::Consumer(consumer) => consumer.meet_deadlines(cx),
        }
    }

    /// Erases the group's members and epochs, and keeps its offsets.
    pub fn erase_membership(&mut self, cx: &mut Context<'_, '_>) {
        let last = match &mut self.kind {
            Kind::Classic(_) => Change::Classic(None),
            Kind::Consumer(consumer) => {
                consumer.erase_all_but_epoch(cx);
                Change::Consumer(ConsumerChange::Epoch(None))
            }
        };
        self.record(last, cx);
    }
}
