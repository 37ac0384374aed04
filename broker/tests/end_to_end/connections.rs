//! Framing, reply order, and what becomes of a connection that misbehaves.

use kafka_protocol::messages::ApiVersionsRequest;

use crate::harness::*;

const METADATA_V1_HEADER: &[u8] = b"\0\x03\0\x01\0\0\0\x01\0\x01c";
const METADATA_V12_HEADER: &[u8] = b"\0\x03\0\x0c\0\0\0\x01\0\x01c";
const HUGE_VARINT: &[u8] = b"\xff\xff\xff\xff\x07";

fn malformed_frames() -> Vec<(&'static str, Vec<u8>)> {
    let frame = |parts: &[&[u8]]| with_size_prefix(&parts.concat());
    let padding = &[0; 20];
    vec![
        ("a negative size", (-5_i32).to_be_bytes().into()),
        ("a size of 2 GiB", i32::MAX.to_be_bytes().into()),
        ("a size just over the limit", (100 * 1024 * 1024 + 1_i32).to_be_bytes().into()),
        ("an HTTP request", b"GET / HTTP/1.1\r\n\r\n".into()),
        ("an empty frame", frame(&[])),
        ("half a header", frame(&[&METADATA_V1_HEADER[..5]])),
        ("an unknown API", frame(&[b"\x7f\0\0\0\0\0\0\x01\0\x01c"])),
        ("no body", frame(&[METADATA_V1_HEADER])),
        ("a huge array", frame(&[METADATA_V1_HEADER, &i32::MAX.to_be_bytes(), padding])),
        ("a huge string", frame(&[METADATA_V1_HEADER, b"\0\0\0\x01\x7f\xff", padding])),
        ("a huge compact array", frame(&[METADATA_V12_HEADER, b"\0", HUGE_VARINT, padding])),
        ("a huge tag", frame(&[METADATA_V12_HEADER, b"\x01\x05", HUGE_VARINT, padding])),
        ("a huge tag count", frame(&[METADATA_V12_HEADER, HUGE_VARINT, padding])),
        ("an endless varint", frame(&[METADATA_V12_HEADER, b"\0", &[0xff; 20]])),
    ]
}

#[test]
fn a_malformed_or_oversized_frame_closes_that_connection_alone() {
    on_every_shape(|node| {
        let mut bystander = node.client();
        let memory_before = node.peak_memory_mib();
        for (what, wire) in malformed_frames() {
            let mut client = node.client();
            client.assert_is_served();
            client.write(&wire);
            assert!(client.is_closed(), "after {what}");
            bystander.assert_is_served();
        }
        assert!(node.peak_memory_mib() < memory_before + 32 || against_kafka());
    });
}

#[test]
fn socket_request_max_bytes_bounds_a_frame() {
    on_own_nodes(|node| {
        let mut client = node.set("socket.request.max.bytes", 10_000).start().client();
        let topic = client.new_topic(1, &[]);
        assert_eq!(client.append(&topic, 0, &Batch::filler(9_000)), 0);

        let oversized = topic.produce([(0, Batch::filler(10_000).encode())]);
        assert!(client.try_call(12, &oversized).is_err());
        assert_eq!(node.client().offset(&topic, 0, LATEST), 1);
    });
}

#[test]
fn pipelined_requests_are_answered_and_appended_in_order() {
    on_every_shape(|node| {
        let mut client = node.client();
        let (idle, topic) = (client.new_topic(1, &[]), client.new_topic(8, &[]));
        let mut wire = Vec::new();
        let fetch = client.encode(12, &idle.fetch([(0, 0)]).with_max_wait_ms(500), &mut wire);
        let produce = |n: i32| topic.produce([(n % 8, Batch::of([n.to_string()]).encode())]);
        let produces: Vec<_> =
            (0..100).map(|n| client.encode(12, &produce(n), &mut wire)).collect();
        let versions = client.encode(0, &ApiVersionsRequest::default(), &mut wire);
        client.write(&wire);

        assert_eq!(batches(&only(fetched(client.receive(fetch)))), []);
        for (n, pending) in (0..).zip(produces) {
            let result = only(produced(client.receive(pending)));
            assert_eq!((result.error_code, result.base_offset), (NONE, n / 8));
        }
        assert_eq!(client.receive(versions).error_code, NONE);
        for partition in 0..8 {
            let sent: Vec<_> = (partition..100).step_by(8).map(|n| n.to_string()).collect();
            assert_eq!(values(&client.read_all(&topic, partition)), sent);
        }
    });
}

#[test]
fn a_request_sees_the_effects_of_those_pipelined_before_it() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(4, &[]);
        for round in 0..40 {
            let (partition, offset) = (round % 4, i64::from(round / 4));
            let mut wire = Vec::new();
            let produce = topic.produce([(partition, Batch::of(["a"]).encode())]);
            let produce = client.encode(12, &produce, &mut wire);
            let list = client.encode(9, &topic.list_offsets(partition, LATEST), &mut wire);
            let fetch = client.encode(12, &topic.fetch([(partition, offset)]), &mut wire);
            client.write(&wire);

            assert_eq!(only(produced(client.receive(produce))).base_offset, offset);
            assert_eq!(client.receive(list).topics[0].partitions[0].offset, offset + 1);
            assert_eq!(values(&batches(&only(fetched(client.receive(fetch))))), ["a"]);
        }
    });
}

#[test]
fn a_connection_keeps_its_order_while_its_traffic_shifts_between_partitions() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(4, &[]);
        for partition in 0..4 {
            let request = topic.produce([(partition, Batch::filler(100).encode())]);
            for round in 0..20 {
                let in_flight: Vec<_> = (0..25).map(|_| client.send(12, &request)).collect();
                for (offset, pending) in (round * 25..).zip(in_flight) {
                    assert_eq!(only(produced(client.receive(pending))).base_offset, offset);
                }
            }
        }
    });
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let mut wire = Vec::new();
        let request = topic.produce([(0, Batch::of(["slow"]).encode())]);
        let pending = client.encode(12, &request, &mut wire);
        let mut bystander = node.client();
        for byte in wire {
            client.write(&[byte]);
            bystander.assert_is_served();
        }
        assert_eq!(only(produced(client.receive(pending))).error_code, NONE);
        assert_eq!(values(&client.read_all(&topic, 0)), ["slow"]);
    });
}

#[test]
fn a_request_cut_off_by_a_disconnect_appends_nothing() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let mut wire = Vec::new();
        let _ = client.encode(12, &topic.produce([(0, Batch::filler(1000).encode())]), &mut wire);
        client.write(&wire[..wire.len() - 1]);
        client.finish_writing();

        assert!(client.is_closed());
        assert_eq!(node.client().offset(&topic, 0, LATEST), 0);
    });
}

#[test]
fn readers_that_stall_or_vanish_hold_up_nobody_else() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        for _ in 0..16 {
            client.append(&topic, 0, &Batch::filler(1_000_000));
        }
        let everything = topic.fetch_at_most(32 << 20, [(0, 0)]);
        let mut stalled = node.client();
        let pending = stalled.send(12, &everything);
        for request in [everything, topic.fetch([(0, 16)]).with_max_wait_ms(TIMEOUT_MS)] {
            let _ = node.client().send(12, &request);
        }

        assert_eq!(client.append(&topic, 0, &Batch::of(["meanwhile"])), 16);
        assert_eq!(client.read_all(&topic, 0).len(), 17);
        assert!(batches(&only(fetched(stalled.receive(pending)))).len() >= 16);
    });
}

#[test]
fn an_idle_connection_is_closed_after_connections_max_idle_ms() {
    on_own_nodes(|node| {
        let mut client = node.set("connections.max.idle.ms", 1000).start().client();
        client.assert_is_served();
        assert!(client.is_closed());
    });
}
