//! The groups that this node coordinates, and their lag.

use std::collections::BTreeMap;

use corelane_protocol::Str;
use corelane_storage::PartitionId;
use rustc_hash::FxHashMap;

use super::partitions::Replicas;
use crate::metrics::{Detail, sample::NodeSample, text::Text};

pub(super) fn write(text: &mut Text, node: &NodeSample, replicas: &Replicas<'_>, detail: Detail) {
    let samples = || node.cores().map(|(_, core)| &core.groups);
    let groups = || samples().flat_map(|sample| &sample.listed);

    let mut by_state = BTreeMap::from([("Stable", 0)]);
    for (state, count) in samples().flat_map(|sample| &sample.by_state) {
        *by_state.entry(state).or_default() += count;
    }
    let mut family = text.gauge("groups", "Groups that this node coordinates.");
    by_state.iter().for_each(|(state, count)| family.add(&[("state", state)], count));
    let mut family = text.gauge("group_members", "The members of each group that has offsets.");
    groups().for_each(|group| family.add(&[("group", &group.id)], group.members));

    let remote_ends: FxHashMap<_, _> =
        samples().flat_map(|sample| sample.remote_ends.iter().copied()).collect();
    // A follower's own high watermark stands in for a leader that did not answer.
    let lag_of = |topic: &Str, (index, offset): (i32, i64)| {
        let id = PartitionId { topic: node.image.as_ref()?.topic_named(topic)?.id, index };
        let end = remote_ends.get(&id).copied().or_else(|| replicas.high_watermark(id))?;
        Some(end.saturating_sub(offset).max(0))
    };
    // Below zero, an offset says that there is none.
    let is_set = |(_, offset): &(i32, i64)| *offset >= 0;
    let topics = || groups().flat_map(|group| group.offsets.iter().map(|it| (&group.id, it)));

    let mut unknown: usize = samples().map(|sample| sample.unlisted_offsets).sum();
    let mut family = text.gauge("group_lag_records", "From committed offsets to the topic's end.");
    for (group, (topic, offsets)) in topics() {
        let mut sum = None;
        for position in offsets.iter().copied().filter(is_set) {
            match lag_of(topic, position) {
                Some(lag) => *sum.get_or_insert(0) += lag,
                None => unknown += 1,
            }
        }
        sum.inspect(|sum| family.add(&[("group", group), ("topic", topic)], sum));
    }
    text.gauge("group_unknown_lags", "Committed offsets that the lag leaves out.").set(unknown);

    if detail == Detail::Partitions {
        let mut family = text.gauge("group_partition_lag_records", "The lag on one partition.");
        for (group, (topic, offsets)) in topics() {
            for position in offsets.iter().copied().filter(is_set) {
                let Some(lag) = lag_of(topic, position) else { continue };
                family.add(&[("group", group), ("topic", topic), ("partition", &position.0)], lag);
            }
        }
    }
}
