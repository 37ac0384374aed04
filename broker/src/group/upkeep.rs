//! What happens to groups without a request: after a load, as topics change, and with age.

use std::{collections::BTreeSet, ops::Bound, time::Duration};

use corelane_protocol::{Str, Uuid};
use corelane_quorum::Image;

use super::{
    Groups, Step, Timer,
    context::Context,
    entry::{Group, Kind},
};

const GROUPS_PER_EXPIRY_SLICE: usize = 64;
const PAUSE_BETWEEN_SLICES: Duration = Duration::from_millis(1);

impl Groups {
    /// Starts every session afresh, and catches up with the topics deleted meanwhile.
    pub(super) fn resume(&mut self, step: &mut Step<'_>) {
        let image = step.image;
        self.for_each_group(step, |group, cx| {
            match &mut group.kind {
                Kind::Classic(classic) => classic.resume(cx),
                Kind::Consumer(consumer) => consumer.resume(cx),
            }
            group.delete_offsets_if(cx, |name, value| {
                let topic = image.topic_named(name);
                !topic.is_some_and(|topic| [topic.id, Uuid::ZERO].contains(&value.topic_id))
            });
        });
        step.wake_at(Timer::Expiry(Str::default()), step.now + self.settings.expiry_interval);
    }

    pub(super) fn follow_topics(&mut self, older: &Image, step: &mut Step<'_>) {
        if self.groups.is_empty() {
            return;
        }
        if !step.image.acls().is_same(older.acls()) {
            for group in self.groups.values_mut() {
                if let Kind::Consumer(consumer) = &mut group.kind {
                    consumer.resolve_again();
                }
            }
        }
        let (mut created, mut deleted, mut has_grown) = (Vec::new(), BTreeSet::new(), false);
        for id in step.image.changed_topics(older) {
            match (older.topic(id), step.image.topic(id)) {
                (Some(was), Some(is)) => has_grown |= was.partitions.len() != is.partitions.len(),
                (Some(was), None) => drop(deleted.insert(was.name.clone())),
                (None, is) => created.extend(is.map(|is| is.name.clone())),
            }
        }
        if created.is_empty() && deleted.is_empty() && !has_grown {
            return;
        }
        self.for_each_group(step, |group, cx| {
            if let Kind::Consumer(consumer) = &mut group.kind {
                consumer.follow_topics(&created, &deleted, cx);
            }
            if !group.pending.is_empty()
                || group.offsets.topics().any(|(topic, _)| deleted.contains(topic))
            {
                group.delete_offsets_if(cx, |topic, _| deleted.contains(topic));
            }
        });
    }

    pub(super) fn expire_from(&mut self, first: &str, step: &mut Step<'_>) {
        let rest = self.groups.range::<str, _>((Bound::Included(first), Bound::Unbounded));
        let slice: Vec<Str> =
            rest.take(GROUPS_PER_EXPIRY_SLICE + 1).map(|(id, _)| id.clone()).collect();
        for id in slice.iter().take(GROUPS_PER_EXPIRY_SLICE) {
            self.with_group(id, step, Group::expire);
        }
        let (next, pause) = match slice.get(GROUPS_PER_EXPIRY_SLICE) {
            Some(next) => (next.clone(), PAUSE_BETWEEN_SLICES),
            None => (Str::default(), self.settings.expiry_interval),
        };
        step.wake_at(Timer::Expiry(next), step.now + pause);
    }

    fn for_each_group(
        &mut self,
        step: &mut Step<'_>,
        mut decide: impl FnMut(&mut Group, &mut Context<'_, '_>),
    ) {
        for (id, group) in &mut self.groups {
            decide(group, &mut Context::new(id, &self.settings, &mut self.random, step));
            step.split_if_large();
        }
        self.groups.retain(|_, group| !group.is_vacant());
    }
}

impl Group {
    /// An offset that no member subscribes to expires once it, and the group's last member, are
    /// older than the retention time. A group goes with its last offset and member.
    fn expire(&mut self, cx: &mut Context<'_, '_>) {
        let (now_ms, retention_ms) = (cx.step.wall_ms, cx.settings.retention_ms);
        let idle_since_ms = match &self.kind {
            _ if !self.pending.is_empty() => return,
            Kind::Classic(classic) if classic.is_rebalancing() => return,
            Kind::Classic(classic) => classic.empty_since_ms(),
            Kind::Consumer(consumer) => consumer.empty_since_ms,
        };
        let Some(subscribed) = self.subscribed_topics() else { return };
        self.delete_offsets_if(cx, |topic, value| {
            let used_ms = value.commit_timestamp.max(idle_since_ms.unwrap_or(i64::MIN));
            let expires_ms = match value.expire_timestamp {
                -1 => used_ms.saturating_add(retention_ms),
                chosen => chosen,
            };
            expires_ms <= now_ms && !subscribed.contains(topic)
        });
        let awaits_members = matches!(&self.kind, Kind::Classic(c) if c.has_promised_ids());
        if self.offsets.is_empty() && !self.has_members() && !awaits_members {
            self.erase_membership(cx);
        }
    }
}
