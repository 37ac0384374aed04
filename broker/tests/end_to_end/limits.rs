//! A node that runs short of files, connections or memory.

use std::thread;

use kafka_protocol::messages::ApiVersionsRequest;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::*;

const PARTITIONS: i32 = 2000;
const FILE_LIMIT: &[&str] = &["prlimit", "--nofile=1024:1024"];

/// Appends round number `round` to every partition, and reads all rounds back.
fn write_and_read_everywhere(client: &mut Client, topic: &Topic, round: i64) {
    let records = Batch::of([round.to_string()]).encode();
    let request = topic.produce((0..PARTITIONS).map(|index| (index, records.clone())));
    let results = produced(client.call(12, &request));
    assert_eq!(results.len(), PARTITIONS as usize);
    for result in results {
        assert_eq!((result.error_code, result.base_offset), (NONE, round), "{result:?}");
    }
    let written: Vec<_> = (0..=round).map(|round| round.to_string()).collect();
    let mut read = vec![Vec::new(); PARTITIONS as usize];
    wait_until("every partition is read", || {
        let positions = (0..).zip(&read).map(|(index, so_far)| (index, so_far.len() as i64));
        for data in fetched(client.call(12, &topic.fetch(positions))) {
            read[data.partition_index as usize].extend(values(&batches(&data)));
        }
        read.iter().all(|so_far| so_far.len() >= written.len())
    });
    assert!(read.iter().all(|values| *values == written));
}

#[test]
fn more_partitions_than_open_files_work_across_restarts() {
    on_both_engines(|node| {
        let mut client = node.run_under(FILE_LIMIT).start().client();
        let topic = client.new_topic(PARTITIONS, &[]);
        write_and_read_everywhere(&mut client, &topic, 0);
        for (round, end) in (1..).zip([Node::kill, Node::stop, Node::kill, Node::kill, Node::stop])
        {
            write_and_read_everywhere(&mut end(node).start().client(), &topic, round);
        }
    });
}

#[test]
fn surplus_connections_are_refused_and_storage_keeps_working() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    on_both_engines(|node| {
        let mut client = node.run_under(FILE_LIMIT).start().client();
        let topic = client.new_topic(PARTITIONS, &[]);
        let admitted = || {
            let mut client = node.client();
            client.try_call(0, &ApiVersionsRequest::default()).ok().map(|_| client)
        };

        let mut crowd: Vec<_> = (0..1024).map_while(|_| admitted()).collect();
        assert!((100..1024).contains(&crowd.len()), "{} were admitted", crowd.len());
        assert!(node.client().is_closed());
        write_and_read_everywhere(&mut client, &topic, 0);
        client.new_topic(1, &[]);
        crowd.iter_mut().for_each(Client::assert_is_served);

        drop(crowd);
        wait_until("there is room again", || admitted().is_some());
    });
}

#[test]
fn requests_larger_than_a_cores_memory_budget_take_turns() {
    on_both_engines(|node| {
        let mut client = node.set("core.memory.bytes", 1 << 20).start().client();
        let topic = client.new_topic(4, &[]);
        let request = topic.produce((0..4).map(|index| (index, Batch::filler(400_000).encode())));
        thread::scope(|scope| {
            for mut producer in [(); 8].map(|()| node.client()) {
                let request = &request;
                scope.spawn(move || {
                    for pending in [(); 3].map(|()| producer.send(12, request)) {
                        let results = produced(producer.receive(pending));
                        assert!(results.iter().all(|result| result.error_code == NONE));
                    }
                });
            }
        });
        assert_eq!([0, 1, 2, 3].map(|index| client.offset(&topic, index, LATEST)), [24; 4]);
    });
}

#[test]
fn producers_that_wait_for_memory_do_not_keep_their_last_request() {
    on_one_node(|node| {
        node.set("core.count", 1).set("core.memory.bytes", 1 << 20).start();
        let request = Topic::unknown().produce([(0, vec![0; 4 << 20].into())]);
        let memory_before = node.peak_memory_mib();
        thread::scope(|scope| {
            for mut producer in [(); 40].map(|()| node.client()) {
                let request = &request;
                scope.spawn(move || {
                    let mut wire = Vec::new();
                    let both = [(); 2].map(|()| producer.encode(12, request, &mut wire));
                    // In one piece, so that the second's size arrives with the end of the first.
                    producer.write(&wire);
                    for pending in both {
                        assert_ne!(only(produced(producer.receive(pending))).error_code, NONE);
                    }
                });
            }
        });
        let growth = node.peak_memory_mib() - memory_before;
        assert!(growth < 80, "grew by {growth} MiB");
    });
}

#[test]
fn consumers_that_do_not_read_their_replies_cost_little_memory() {
    on_both_engines(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(64, &[]);
        for partition in 0..64 {
            client.append(&topic, partition, &Batch::filler(500_000));
        }
        let memory_before = node.peak_memory_mib();
        let request = topic.fetch_at_most(10 << 20, (0..64).map(|index| (index, 0)));
        let mut stalled = [(); 30].map(|()| node.client());
        for consumer in &mut stalled {
            let _ = [(); 3].map(|()| consumer.send(12, &request));
            assert!(!consumer.stays_silent_for(PATIENCE));
        }

        assert_eq!(client.append(&topic, 0, &Batch::of(["meanwhile"])), 1);
        let growth = node.peak_memory_mib() - memory_before;
        assert!(growth < 128, "grew by {growth} MiB");
    });
}
