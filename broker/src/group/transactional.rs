//! Offsets that count only once their transaction commits.

use std::collections::BTreeMap;

use corelane_protocol::{
    Encoder, ErrorCode, Str, batch::BatchBuilder, records::groups::OffsetCommitValue,
};

use super::{
    Commit, Groups, Step,
    context::Context,
    detach,
    entry::{Group, Kind},
    record::Record,
};
use crate::txn::Producer;

/// One group's offsets from open transactions. Of two offsets for a partition the later one in the
/// log wins, in whatever order they commit, since that is the one that compaction keeps.
#[derive(Default)]
pub(super) struct Pending {
    /// In the order of the log, and at most one for each producer.
    by_partition: BTreeMap<(Str, i32), Vec<PendingOffset>>,
}

struct PendingOffset {
    producer_id: i64,
    value: OffsetCommitValue,
    is_superseded: bool,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.by_partition.is_empty()
    }

    pub fn has(&self, topic: &Str, partition: i32) -> bool {
        !self.is_empty() && self.by_partition.contains_key(&(topic.clone(), partition))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, i32, &OffsetCommitValue)> {
        self.by_partition.iter().flat_map(|((topic, partition), offsets)| {
            offsets.iter().map(move |offset| (topic, *partition, &offset.value))
        })
    }

    pub fn add(&mut self, topic: &str, partition: i32, producer_id: i64, value: OffsetCommitValue) {
        let offsets = self.by_partition.entry((detach(topic), partition)).or_default();
        offsets.retain(|offset| offset.producer_id != producer_id);
        offsets.push(PendingOffset { producer_id, value, is_superseded: false });
    }

    /// A plain commit, or a deletion, has come after them.
    pub fn overtake(&mut self, topic: &Str, partition: i32, is_deleted: bool) {
        if self.is_empty() {
            return;
        }
        let key = (topic.clone(), partition);
        if is_deleted {
            self.by_partition.remove(&key);
        }
        let offsets = self.by_partition.get_mut(&key).into_iter().flatten();
        offsets.for_each(|offset| offset.is_superseded = true);
    }
}

impl Groups {
    /// Stores all of the offsets or none, as one batch of the producer's transaction.
    pub(crate) fn commit_in_transaction(
        &mut self,
        commit: Commit,
        producer: Producer,
        step: &mut Step<'_>,
    ) -> Result<(), ErrorCode> {
        if commit.member.generation >= 0 && !self.groups.contains_key(&commit.group) {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        self.with_group_or_new(&commit.group, step, |group, cx| {
            group.admit_in_transaction(&commit, cx)
        })??;
        let mut batch =
            BatchBuilder::new().producer(producer.id, producer.epoch, 0).transactional();
        let (mut key, mut value) = (Encoder::new(), Encoder::new());
        for new in &commit.offsets {
            let change = new.to_change(None, step.wall_ms);
            Record { group: commit.group.clone(), change }.encode(&mut key, &mut value);
            batch.push(step.wall_ms, Some(key.as_slice()), Some(value.as_slice()));
            key.clear();
            value.clear();
        }
        if !commit.offsets.is_empty() {
            step.record_batch(self, batch.build());
        }
        Ok(())
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, commits: bool) {
        for id in self.in_transactions.remove(&producer_id).into_iter().flatten() {
            if let Some(group) = self.groups.get_mut(&id) {
                group.end_transaction(producer_id, commits);
            }
        }
    }
}

impl Group {
    /// Unlike a plain commit, this one is taken during a rebalance, and from a producer that names
    /// no member.
    fn admit_in_transaction(
        &mut self,
        commit: &Commit,
        cx: &Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let claim = &commit.member;
        let names_member = !claim.member_id.is_empty() || claim.instance_id.is_some();
        if claim.generation >= 0 || (names_member && self.has_members()) {
            let admitted = match &mut self.kind {
                Kind::Classic(classic) => classic.check_member(claim),
                Kind::Consumer(consumer) => consumer.admit_commit(commit),
            };
            admitted.map_err(|code| match code {
                ErrorCode::STALE_MEMBER_EPOCH => ErrorCode::ILLEGAL_GENERATION,
                code => code,
            })?;
        }
        commit.check_offsets(cx)
    }

    fn end_transaction(&mut self, producer_id: i64, commits: bool) {
        self.pending.by_partition.retain(|(topic, partition), offsets| {
            if let Some(place) = offsets.iter().position(|it| it.producer_id == producer_id) {
                let ended = offsets.remove(place);
                if commits && !ended.is_superseded {
                    offsets[..place].iter_mut().for_each(|earlier| earlier.is_superseded = true);
                    self.offsets.replay(topic, *partition, Some(ended.value));
                }
            }
            !offsets.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::{super::record::Change, *};

    fn write(group: &mut Group, offset: Option<i64>, producer_id: Option<i64>) {
        let value = offset.map(|offset| OffsetCommitValue { offset, ..Default::default() });
        group.replay(Change::Offset { topic: "orders".into(), partition: 0, value }, producer_id);
    }

    fn state(group: &Group) -> (Option<i64>, bool) {
        (group.offsets.get("orders", 0).map(|value| value.offset), group.pending.is_empty())
    }

    #[test]
    fn the_last_offset_in_the_log_wins_in_whatever_order_they_commit() {
        let mut group = Group::default();
        write(&mut group, Some(10), Some(1));
        write(&mut group, Some(20), Some(2));
        group.end_transaction(2, true);
        assert_eq!(state(&group), (Some(20), false));
        group.end_transaction(1, true);
        assert_eq!(state(&group), (Some(20), true));

        write(&mut group, Some(30), Some(1));
        write(&mut group, Some(40), None);
        group.end_transaction(1, true);
        assert_eq!(state(&group), (Some(40), true));
    }

    #[test]
    fn an_aborted_offset_supersedes_nothing_and_a_deletion_takes_pending_ones_too() {
        let mut group = Group::default();
        write(&mut group, Some(10), Some(1));
        write(&mut group, Some(20), Some(2));
        group.end_transaction(2, false);
        group.end_transaction(1, true);
        assert_eq!(state(&group), (Some(10), true));

        write(&mut group, Some(30), Some(1));
        write(&mut group, None, None);
        group.end_transaction(1, true);
        assert_eq!(state(&group), (None, true));
    }
}
