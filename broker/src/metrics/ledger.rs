//! What scrapes remember, so that a sum never falls when one of its parts is missing or starts anew.

use std::time::Duration;

use corelane_protocol::{ApiKey, TopicId};
use corelane_storage::PartitionId;
use rustc_hash::FxHashMap;

use super::{
    requests::{Latencies, RequestCounts},
    sample::NodeSample,
};
use crate::{partition::PartitionLoad, platform::Instant};

/// The least time that recent latencies cover.
const RECENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Ledger {
    pub topics: FxHashMap<TopicId, Traffic>,
    last_loads: FxHashMap<PartitionId, PartitionLoad>,
    /// Of all cores together.
    pub requests: RequestCounts,
    last_requests: Vec<RequestCounts>,
    recent_since: RequestCounts,
    next_recent_since: Option<(Instant, RequestCounts)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Traffic {
    pub batches_in: u64,
    pub records_in: u64,
    pub bytes_in: u64,
    pub replicated_bytes: u64,
    pub bytes_out: u64,
}

impl Ledger {
    pub fn enter(&mut self, node: &NodeSample) {
        self.last_requests.resize_with(node.cores.len(), Default::default);
        for (core, sample) in node.cores() {
            self.last_requests[core] = sample.requests.clone();
        }
        self.add_up_requests(node.at);
        for partition in node.cores().flat_map(|(_, sample)| &sample.partitions) {
            self.enter_load(partition.id, partition.load, partition.leading.is_some());
        }
        if let Some(image) = &node.image {
            self.topics.retain(|id, _| image.topic(*id).is_some());
            self.last_loads.retain(|id, _| {
                let state = image.topic(id.topic).and_then(|topic| topic.partition(id.index));
                state.is_some_and(|state| state.replicas.contains(&node.config.node_id))
            });
        }
    }

    fn add_up_requests(&mut self, now: Instant) {
        self.requests = RequestCounts::default();
        // These two are there from the start, so that their first requests show as an increase.
        _ = self.requests.of(ApiKey::PRODUCE);
        _ = self.requests.of(ApiKey::FETCH);
        self.last_requests.iter().for_each(|core| self.requests.add(core));
        if let Some((_, old)) = self.next_recent_since.take_if(|(at, _)| now - *at >= RECENT) {
            self.recent_since = old;
        }
        self.next_recent_since.get_or_insert_with(|| (now, self.requests.clone()));
    }

    /// What was appended since the last scrape counts under the role that the replica has now.
    fn enter_load(&mut self, id: PartitionId, load: PartitionLoad, is_leader: bool) {
        let last = self.last_loads.insert(id, load).unwrap_or_default();
        let since = |now: u64, last| now.checked_sub(last).unwrap_or(now);
        let traffic = self.topics.entry(id.topic).or_default();
        traffic.bytes_out += since(load.bytes_out, last.bytes_out);
        if is_leader {
            traffic.batches_in += since(load.batches_in, last.batches_in);
            traffic.records_in += since(load.records_in, last.records_in);
            traffic.bytes_in += since(load.bytes_in, last.bytes_in);
        } else {
            traffic.replicated_bytes += since(load.bytes_in, last.bytes_in);
        }
    }

    /// `None` if there was no such request lately.
    pub fn recent(&self, api: ApiKey) -> Option<Latencies> {
        let mut recent = self.requests.get(api)?.latencies.clone();
        if let Some(earlier) = self.recent_since.get(api) {
            recent.subtract(&earlier.latencies).ok()?;
        }
        Some(recent).filter(|recent| !recent.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Uuid;

    use super::*;
    use crate::metrics::RequestStats;

    #[test]
    fn a_topics_traffic_only_rises_as_its_replicas_change_role_or_start_anew() {
        let (mut ledger, topic) = (Ledger::default(), Uuid([1; 16]));
        let mut enter = |index, bytes_in, is_leader| {
            let load = PartitionLoad { bytes_in, ..Default::default() };
            ledger.enter_load(PartitionId { topic, index }, load, is_leader);
            (ledger.topics[&topic].bytes_in, ledger.topics[&topic].replicated_bytes)
        };

        assert_eq!(enter(0, 100, true), (100, 0));
        assert_eq!(enter(1, 50, false), (100, 50));
        assert_eq!(enter(1, 70, true), (120, 50));
        assert_eq!(enter(0, 5, true), (125, 50));
    }

    #[test]
    fn recent_latencies_cover_at_least_ten_seconds_and_forget_older_ones() {
        let (mut ledger, stats) = (Ledger::default(), RequestStats::default());
        let mut slowest_at = |second, took_micros: Option<u64>| {
            took_micros.inspect(|it| stats.record(ApiKey::FETCH, Duration::from_micros(*it)));
            ledger.last_requests = vec![stats.copy()];
            ledger.add_up_requests(Instant::ZERO + Duration::from_secs(second));
            ledger.recent(ApiKey::FETCH).map(|recent| recent.max())
        };

        assert_eq!(slowest_at(0, Some(30)), Some(30));
        assert_eq!(slowest_at(9, Some(20)), Some(30));
        assert_eq!(slowest_at(10, Some(10)), Some(20));
        assert_eq!(slowest_at(25, None), None);
    }
}
