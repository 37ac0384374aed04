//! Committing, fetching and deleting offsets.

use std::collections::BTreeSet;

use corelane_protocol::{
    ErrorCode, Str, TopicId,
    messages::{offset_delete::OffsetDeleteResponseTopic, offset_fetch::*},
    records::groups::OffsetCommitValue,
};

use super::{
    Groups, Identity, Step,
    context::Context,
    entry::{Group, Kind},
    record::Change,
};

/// Every record repeats the group's id, so a small request can make a large batch.
const MAX_COMMIT_BYTES: usize = 16 << 20;
const RECORD_OVERHEAD_BYTES: usize = 64;

pub(crate) struct Commit {
    pub group: Str,
    pub member: Identity,
    /// Whether the request's version has the error codes of the consumer protocol.
    pub knows_member_epochs: bool,
    /// Replaces `offsets.retention.minutes`.
    pub retention_ms: Option<i64>,
    pub offsets: Vec<NewOffset>,
}

pub(crate) struct NewOffset {
    pub topic: Str,
    pub topic_id: TopicId,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Str,
}

impl Commit {
    pub(super) fn check_offsets(&self, cx: &Context<'_, '_>) -> Result<(), ErrorCode> {
        let fixed = self.group.len() + RECORD_OVERHEAD_BYTES;
        let sizes = self.offsets.iter().map(|new| fixed + new.topic.len() + new.metadata.len());
        if sizes.sum::<usize>() > MAX_COMMIT_BYTES {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        // The request was checked on a core whose image may differ. This code has it sent again.
        let mut topics = self.offsets.chunk_by(|a, b| a.topic_id == b.topic_id);
        match topics.all(|alike| cx.step.image.topic(alike[0].topic_id).is_some()) {
            true => Ok(()),
            false => Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        }
    }
}

impl NewOffset {
    pub(super) fn to_change(&self, retention_ms: Option<i64>, now_ms: i64) -> Change {
        let value = OffsetCommitValue {
            offset: self.offset,
            leader_epoch: self.leader_epoch,
            metadata: self.metadata.clone(),
            commit_timestamp: now_ms,
            expire_timestamp: retention_ms.map_or(-1, |ms| now_ms.saturating_add(ms)),
            topic_id: self.topic_id,
        };
        Change::Offset { topic: self.topic.clone(), partition: self.partition, value: Some(value) }
    }
}

impl Groups {
    /// Stores all of the offsets or none.
    pub(crate) fn commit(&mut self, commit: Commit, step: &mut Step<'_>) -> Result<(), ErrorCode> {
        if commit.member.generation >= 0 && !self.groups.contains_key(&commit.group) {
            return Err(match commit.knows_member_epochs {
                true => ErrorCode::GROUP_ID_NOT_FOUND,
                false => ErrorCode::ILLEGAL_GENERATION,
            });
        }
        self.with_group_or_new(&commit.group, step, |group, cx| {
            group.admit_commit(&commit, cx)?;
            for new in &commit.offsets {
                group.record(new.to_change(commit.retention_ms, cx.step.wall_ms), cx);
            }
            Ok(())
        })?
    }

    pub(crate) fn fetch_offsets(
        &self,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
    ) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
        let group = self.groups.get(&request.group_id);
        if let Some(Group { kind: Kind::Consumer(consumer), .. }) = group {
            consumer.admit_fetch(request.member_id.as_deref(), request.member_epoch)?;
        }
        let topic = |name: &Str, partitions| OffsetFetchResponseTopics {
            name: name.clone(),
            partitions,
            ..Default::default()
        };
        let is_unstable = |name: &Str, index| {
            require_stable && group.is_some_and(|group| group.pending.has(name, index))
        };
        let answer = |name: &Str, index, value| match is_unstable(name, index) {
            true => OffsetFetchResponsePartitions {
                error_code: ErrorCode::UNSTABLE_OFFSET_COMMIT,
                ..fetched(index, None)
            },
            false => fetched(index, value),
        };
        let Some(wanted) = &request.topics else {
            let all =
                group.iter().flat_map(|group| group.offsets.topics()).map(|(name, values)| {
                    topic(
                        name,
                        values.iter().map(|(i, value)| answer(name, *i, Some(value))).collect(),
                    )
                });
            return Ok(all.collect());
        };
        // Each is given once, or repeats would multiply its metadata.
        let mut seen = BTreeSet::new();
        let found =
            wanted.iter().map(|OffsetFetchRequestTopics { name, partition_indexes, .. }| {
                let indexes = partition_indexes.iter().filter(|index| seen.insert((name, **index)));
                let value = |index| group.and_then(|group| group.offsets.get(name, index));
                topic(name, indexes.map(|index| answer(name, *index, value(*index))).collect())
            });
        Ok(found.collect())
    }

    /// Deletes the offsets of the partitions that have no error yet, or gives them one.
    pub(crate) fn delete_offsets(
        &mut self,
        id: &str,
        topics: &mut [OffsetDeleteResponseTopic],
        step: &mut Step<'_>,
    ) -> Result<(), ErrorCode> {
        let deleted = self.with_group(id, step, |group, cx| {
            if matches!(&group.kind, Kind::Classic(c) if c.has_members() && !c.is_of_consumers()) {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            let subscribed = group.subscribed_topics();
            for OffsetDeleteResponseTopic { name, partitions } in topics {
                let is_in_use = subscribed.as_ref().is_none_or(|topics| topics.contains(name));
                for partition in partitions.iter_mut().filter(|p| p.error_code == ErrorCode::NONE) {
                    match is_in_use {
                        true => partition.error_code = ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
                        false => group.delete_offset(name, partition.partition_index, cx),
                    }
                }
            }
            Ok(())
        });
        deleted.unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))
    }
}

impl Group {
    fn admit_commit(&mut self, commit: &Commit, cx: &mut Context<'_, '_>) -> Result<(), ErrorCode> {
        // A tool, or a consumer that picks its own partitions, may commit while there are no members.
        if commit.member.generation >= 0 || self.has_members() {
            match &mut self.kind {
                Kind::Classic(classic) => classic.admit_commit(&commit.member, cx)?,
                Kind::Consumer(consumer) => consumer.admit_commit(commit)?,
            }
        }
        commit.check_offsets(cx)
    }

    fn delete_offset(&mut self, topic: &Str, partition: i32, cx: &mut Context<'_, '_>) {
        if self.offsets.get(topic, partition).is_some() || self.pending.has(topic, partition) {
            self.record(Change::Offset { topic: topic.clone(), partition, value: None }, cx);
            cx.step.split_if_large();
        }
    }

    pub(super) fn delete_offsets_if(
        &mut self,
        cx: &mut Context<'_, '_>,
        is_doomed: impl Fn(&Str, &OffsetCommitValue) -> bool,
    ) {
        let mut doomed = Vec::new();
        for (topic, values) in self.offsets.topics() {
            let values = values.iter().filter(|(_, value)| is_doomed(topic, value));
            doomed.extend(values.map(|(partition, _)| (topic.clone(), *partition)));
        }
        let pending = self.pending.iter().filter(|(topic, _, value)| is_doomed(topic, value));
        doomed.extend(pending.map(|(topic, partition, _)| (topic.clone(), partition)));
        doomed.iter().for_each(|(topic, partition)| self.delete_offset(topic, *partition, cx));
    }
}

fn fetched(index: i32, value: Option<&OffsetCommitValue>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index: index,
        committed_offset: value.map_or(-1, |value| value.offset),
        committed_leader_epoch: value.map_or(-1, |value| value.leader_epoch),
        metadata: Some(value.map(|value| value.metadata.clone()).unwrap_or_default()),
        error_code: ErrorCode::NONE,
    }
}
