use std::collections::BTreeMap;
use std::time::Duration;

use corelane_protocol::batch::{Batch, BatchBuilder};
use corelane_protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use corelane_protocol::messages::produce::*;
use corelane_protocol::{ErrorCode, Records};
use tempfile::TempDir;

use super::*;
use crate::cluster::{Cluster, Connection};
use crate::measure::{Plan, Subject, Topic};
use crate::usage::Processes;

const TOPIC: &str = "orders";

/// A loop with a topic of 200 partitions. Its thread ends with the test process.
fn start() -> (String, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let (path, (bound, address)) = (dir.path().to_owned(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let mut server = Server::bind("127.0.0.1:0".parse().unwrap(), path).unwrap();
        bound.send(server.address.to_string()).unwrap();
        while server.turn().is_ok() {}
    });
    let address = address.recv().unwrap();
    cluster(&address).create_topic(TOPIC, 200, 1, &BTreeMap::new()).unwrap();
    (address, dir)
}

fn cluster(address: &str) -> Cluster {
    Cluster::new(&[address.to_owned()])
}

fn subject(address: String) -> Subject {
    let (label, bootstrap) = (String::new(), vec![address]);
    Subject { label, bootstrap, processes: Processes::default(), data_dirs: Vec::new() }
}

/// Of two records.
fn batch(value_bytes: usize) -> Batch {
    let mut batch = BatchBuilder::new();
    (0..2).for_each(|nth| batch.push(0, None, Some(&vec![nth; value_bytes])));
    batch.build()
}

fn produce(address: &str, partitions: i32, batch: &Batch) -> Result<Vec<i64>> {
    let data = |index| PartitionProduceData { index, records: Some(batch.to_bytes()) };
    let partition_data = (0..partitions).map(data).collect();
    let topic = TopicProduceData { name: TOPIC.into(), partition_data, ..Default::default() };
    let request = ProduceRequest { acks: -1, topic_data: vec![topic], ..Default::default() };
    let reply = Connection::open(address)?.ask(3..=9, &request)?;
    let results = &reply.responses[0].partition_responses;
    assert!(
        (0..).zip(results).all(|(nth, it)| (it.index, it.error_code) == (nth, ErrorCode::NONE))
    );
    Ok(results.iter().map(|result| result.base_offset).collect())
}

fn ask_from(address: &str, fetch_offset: i64, partition_max_bytes: usize) -> Connection {
    let partition_max_bytes = partition_max_bytes as i32;
    let partitions =
        vec![FetchPartition { fetch_offset, partition_max_bytes, ..Default::default() }];
    let topics = vec![FetchTopic { topic: TOPIC.into(), partitions, ..Default::default() }];
    let mut connection = Connection::open(address).unwrap();
    connection.send(12, &FetchRequest { topics, ..Default::default() }).unwrap();
    connection
}

fn offsets_in_reply(mut connection: Connection) -> Vec<i64> {
    let mut reply = connection.receive::<FetchRequest>(12).unwrap();
    let Records::Inline(mut bytes) = reply.responses[0].partitions.remove(0).records else {
        panic!("a reply has no gaps")
    };
    let mut offsets = Vec::new();
    while !bytes.is_empty() {
        let header = Batch::parse(bytes.clone()).unwrap().header;
        assert!(header.crc_matches(&bytes.split_to(header.size())));
        offsets.push(header.base_offset.0);
    }
    offsets
}

#[test]
fn each_batch_goes_whole_into_its_partitions_file_until_the_topic_is_deleted() {
    let ((address, dir), batch) = (start(), batch(10));
    assert_eq!(produce(&address, 200, &batch).unwrap(), [0; 200]);
    assert_eq!(produce(&address, 1, &batch).unwrap(), [2]);
    assert_eq!(cluster(&address).end_offsets(TOPIC, 200).unwrap()[..2], [4, 2]);
    assert_eq!(std::fs::read(dir.path().join("orders-199")).unwrap(), batch.to_bytes());

    cluster(&address).delete_topic(TOPIC).unwrap();
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn a_fetch_gets_the_whole_batches_that_fit_and_at_least_one() {
    // Larger than one read, and in sum than a socket's buffers.
    let ((address, _dir), batch) = (start(), batch(2 << 20));
    (0..3).for_each(|_| drop(produce(&address, 1, &batch).unwrap()));
    let size = batch.header.size();
    for (from, max_bytes, expected) in
        [(0, 1, &[0][..]), (0, 3 * size - 1, &[0, 2]), (0, 3 * size, &[0, 2, 4]), (3, size, &[2])]
    {
        assert_eq!(offsets_in_reply(ask_from(&address, from, max_bytes)), expected);
    }
}

#[test]
fn a_fetch_at_the_end_is_answered_by_the_next_batch() {
    let (address, _dir) = start();
    let waiting = ask_from(&address, 2, 1000);
    (0..2).for_each(|_| drop(produce(&address, 1, &batch(10)).unwrap()));
    assert_eq!(offsets_in_reply(waiting), [2]);
}

#[test]
fn a_batch_with_a_wrong_checksum_is_neither_stored_nor_acknowledged() {
    let ((address, _dir), mut batch) = (start(), batch(10));
    batch.header.crc ^= 1;
    assert!(produce(&address, 1, &batch).is_err());
    assert_eq!(cluster(&address).end_offsets(TOPIC, 200).unwrap()[0], 0);
}

#[test]
fn the_last_line_for_a_setting_counts_and_a_missing_one_is_named() {
    let text = "listeners=x\nlog.dirs=/d\nlisteners=CONTROLLER://h:1,PLAINTEXT://127.0.0.1:2\n";
    assert_eq!(address_and_dir(text).unwrap(), ("127.0.0.1:2".parse().unwrap(), "/d".into()));
    let error = address_and_dir("listeners=PLAINTEXT://127.0.0.1:2").unwrap_err();
    assert!(error.to_string().contains("must set log.dirs"), "{error}");
}

#[test]
fn each_of_three_readers_gets_every_compressed_record() {
    let (address, _dir) = start();
    let workload = Workload { groups: 3, ..Workload::named("lz4") };
    let plan = Plan { rounds: 1, round_time: Duration::MAX, round_bytes: u64::MAX >> 1 };
    let mut topic = Topic::create(&subject(address), &workload, plan).unwrap();
    topic.load.start(None, Duration::MAX).unwrap();
    topic.load.stop();
    while topic.load.is_producing() {
        topic.load.turn().unwrap();
    }
    topic.load.read_and_check().unwrap();
    let tally = topic.load.tally();
    assert!(tally.produced.records > 0);
    assert_eq!(tally.fetched.records, 3 * tally.produced.records);
}

#[test]
fn a_drain_checks_a_whole_topic_and_gives_way_after_each_batch() {
    let (address, _dir) = start();
    // More than one reply holds, so that one ends in the middle of the log.
    let workload = Workload { partitions: 2, ..Workload::named("backlog") };
    let mut topic = Topic::filled(&subject(address), &workload, 3 << 20).unwrap();
    let (batches, mut turns) = (topic.load.tally().produced.requests, 0);
    let drain = topic.load.prepare_to_drain().unwrap();
    let mut received = 0;
    drain(&mut |bytes| {
        turns += 1;
        received += bytes;
        Ok(())
    })
    .unwrap();
    assert!(turns > batches, "{turns} turns in {batches} batches");
    assert!(received >= 3 << 20, "{received} bytes");
}
