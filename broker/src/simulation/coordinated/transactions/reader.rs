//! Reads with `read_committed` from any replica and any offset, and looks up the groups' offsets.

use std::collections::BTreeSet;

use bytes::Buf;
use corelane_protocol::{ErrorCode, batch::Marker, messages::fetch::*};

use super::{
    LONGEST_REST, Ledger, PARTITIONS, PRODUCERS, TOPIC, group_id,
    history::{Lookup, Outcome, Scan, Write},
};
use crate::simulation::{
    client::Client,
    consumer::{LATEST, batches_in, fetch_topic, list_offset},
    coordinated::link::{KeyKind, Link},
    producer::PASSING_ERRORS,
    topics::pick,
};

const READ_COMMITTED: i8 = 1;

pub(super) struct Reader<'a> {
    ledger: &'a Ledger,
    client: Client,
    groups: Vec<Link>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(ledger: &'a Ledger) -> Self {
        let link = |group| Link::new(&ledger.stage, KeyKind::Group, group_id(group));
        Self { ledger, client: ledger.stage.client(), groups: (0..PRODUCERS).map(link).collect() }
    }

    pub(super) async fn follow(&mut self) {
        let mut reached = [0; PARTITIONS];
        while !self.ledger.stage.is_calm() {
            let rng = &mut self.client.rng;
            let (partition, group) = (rng.usize(..PARTITIONS), rng.usize(..PRODUCERS));
            let end = reached[partition];
            let from = if rng.u8(..3) == 0 { rng.i64(0..=end) } else { end };
            let max_bytes = pick(rng, &[1, 300, 1 << 20, 1 << 20]);
            match self.scan(partition, from, max_bytes).await {
                Some(scan) => {
                    reached[partition] = end.max(scan.offsets.end);
                    self.ledger.history.borrow_mut().scans.push(scan);
                }
                None => self.client.refresh().await,
            }
            let asked_at = self.client.io.now();
            if let Some(offset) = self.group_offset(group).await {
                self.ledger.history.borrow_mut().lookups.push(Lookup { group, asked_at, offset });
            }
            self.ledger.stage.rest(LONGEST_REST / 2).await;
        }
    }

    /// Waits until all that was written is stable, so an offset that is stuck overruns the run's time.
    pub(super) async fn outcome(&mut self) -> Outcome {
        let mut outcome = Outcome::default();
        for partition in 0..PARTITIONS {
            let (mut next, mut found) = (0, Vec::new());
            while self.end_of(partition).await != Some(next) {
                match self.scan(partition, next, 1 << 20).await {
                    Some(scan) if scan.offsets.end > next => {
                        next = scan.offsets.end;
                        found.extend(scan.found);
                    }
                    _ => {
                        tracing::debug!("{TOPIC}-{partition} is stable up to {next}");
                        self.client.back_off().await;
                        self.client.refresh().await;
                    }
                }
            }
            outcome.partitions.push(found);
        }
        while outcome.group_offsets.len() < PRODUCERS {
            match self.group_offset(outcome.group_offsets.len()).await {
                Some(offset) => outcome.group_offsets.push(offset),
                None => self.client.back_off().await,
            }
        }
        outcome
    }

    async fn group_offset(&mut self, group: usize) -> Option<i64> {
        let offsets = self.groups[group].fetch_offsets(TOPIC, 1).await;
        tracing::debug!("group {group} has offsets {offsets:?}");
        offsets?.pop()
    }

    async fn end_of(&mut self, partition: usize) -> Option<i64> {
        let mut keys = self.client.partitions.keys();
        let key = keys.find(|key| key.topic == TOPIC && key.index == partition as i32)?.clone();
        list_offset(&mut self.client, &key, LATEST).await
    }

    async fn scan(&mut self, partition: usize, from: i64, max_bytes: i32) -> Option<Scan> {
        let mut known = self.client.partitions.iter();
        let (key, info) =
            known.find(|(key, _)| key.topic == TOPIC && key.index == partition as i32)?;
        let any_replica = pick(&mut self.client.rng, &info.replicas);
        let node = pick(&mut self.client.rng, &[info.leader, info.leader, any_replica]);
        let mut topic = fetch_topic(key, from);
        topic.partitions[0].partition_max_bytes = max_bytes;
        let request = FetchRequest {
            isolation_level: READ_COMMITTED,
            max_wait_ms: 100,
            min_bytes: 1,
            topics: vec![topic],
            ..Default::default()
        };
        let answer = self.client.call(node, request).await?.responses.pop()?.partitions.pop()?;
        match answer.error_code {
            ErrorCode::NONE => Some(committed_part(partition, from, &answer)),
            // A follower that lags.
            ErrorCode::OFFSET_OUT_OF_RANGE => None,
            code if PASSING_ERRORS.contains(&code) => None,
            _ => panic!("{answer:?}"),
        }
    }
}

/// Drops what the answer lists as aborted, as the Java consumer does.
fn committed_part(partition: usize, from: i64, answer: &PartitionData) -> Scan {
    let mut aborted = answer.aborted_transactions.clone().unwrap_or_default();
    aborted.sort_by_key(|transaction| -transaction.first_offset);
    let (mut aborting, mut found, mut end) = (BTreeSet::new(), Vec::new(), from);
    for batch in batches_in(answer) {
        let (header, offset) = (batch.header, batch.header.base_offset.0);
        assert_eq!(offset, end, "{TOPIC}-{partition} has a gap");
        assert!(offset < answer.last_stable_offset, "offset {offset} is not stable in {answer:?}");
        while let Some(begun) = aborted.pop_if(|it| it.first_offset <= offset) {
            aborting.insert(begun.producer_id);
        }
        match Marker::of(&batch) {
            Some(marker) if marker.commits => {}
            Some(marker) => _ = aborting.remove(&marker.producer_id),
            None if aborting.contains(&header.producer_id) => {}
            None => {
                let records = batch.records(usize::MAX).expect("a batch that was accepted");
                let record = records.iter().next().expect("one record").expect("a sound record");
                let mut name = record.key.expect("the producer names each record");
                let (transaction, serial) = (name.get_u32() as usize, name.get_u32() as usize);
                found.push((offset, Write { transaction, serial }));
            }
        }
        end = header.next_offset().0;
    }
    Scan { partition, offsets: from..end, found }
}
