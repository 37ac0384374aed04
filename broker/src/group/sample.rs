//! Copies of groups, for metrics.

use std::ops::Bound;

use corelane_protocol::Str;

use super::{Groups, entry::Kind};

/// A slice ends once its groups and their offsets number this many.
const SLICE: usize = 256;

pub(crate) struct GroupSample {
    pub id: Str,
    pub state: &'static str,
    pub members: usize,
    /// For each topic, its partitions and their committed offsets.
    pub offsets: Vec<(Str, Vec<(i32, i64)>)>,
}

impl GroupSample {
    pub(crate) fn offset_count(&self) -> usize {
        self.offsets.iter().map(|(_, offsets)| offsets.len()).sum()
    }
}

impl Groups {
    pub(crate) fn count_and_cap(&self) -> (usize, usize) {
        (self.groups.len(), self.settings.max_groups)
    }

    /// The next few groups in the order of their ids; none once all have been seen.
    pub(crate) fn sample_after(&self, last: Option<&str>) -> Vec<GroupSample> {
        let rest = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let (mut slice, mut weight) = (Vec::new(), 0);
        for (id, group) in self.groups.range::<str, _>(rest) {
            let (state, members) = match &group.kind {
                Kind::Classic(classic) => (classic.state_name(), classic.members.len()),
                Kind::Consumer(consumer) => (consumer.state_name(), consumer.members.len()),
            };
            let offsets = group.offsets.topics().map(|(topic, partitions)| {
                (topic.clone(), partitions.iter().map(|(index, it)| (*index, it.offset)).collect())
            });
            let sample = GroupSample { id: id.clone(), state, members, offsets: offsets.collect() };
            weight += 1 + sample.offset_count();
            slice.push(sample);
            if weight >= SLICE {
                break;
            }
        }
        slice
    }
}
