//! Compressed batches are stored as sent, unless the topic says otherwise.

use crate::harness::*;

/// Large enough to span several blocks of each codec.
fn sample() -> Batch {
    let now = now_ms();
    let record = |offset: i64| Record {
        offset,
        timestamp: now - offset % 7,
        key: Some(offset.to_string().into()),
        value: (offset % 10 != 0).then(|| format!("value {offset} ").repeat(50).into()),
        headers: vec![("trace".into(), Some("abc".into()))],
    };
    Batch::of_records(&(0..200).map(record).collect::<Vec<_>>())
}

#[test]
fn every_codec_is_stored_as_sent() {
    let sent = Codec::ALL.map(|codec| sample().compressed(codec));
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        for batch in &sent {
            let base_offset = client.append(&topic, 0, batch);
            let stored = only(batches(&client.fetch(&topic, 0, base_offset)));
            assert!(stored == Batch { base_offset, leader_epoch: 0, ..batch.clone() });
        }
    });
}

#[test]
fn a_topics_compression_type_re_encodes_other_codecs_in_javas_framing() {
    let plain = sample();
    let sent = Codec::ALL.map(|codec| plain.clone().compressed(codec));
    on_every_shape(|node| {
        let mut client = node.client();
        let producer = client.new_producer_id();
        for (name, target) in Codec::NAMED.into_iter().chain([("uncompressed", Codec::Plain)]) {
            let topic = client.new_topic(6, &[("compression.type", name)]);
            for (partition, batch) in (0..).zip(&sent) {
                client.append(&topic, partition, &batch.clone().sent_by(producer, 0, 0));
                let stored = only(client.read_all(&topic, partition));
                let kept = batch.codec().bits() == target.bits();
                assert_eq!(stored.codec(), if kept { batch.codec() } else { target });
                assert_eq!((stored.producer_id, stored.base_sequence), (producer, 0));
                assert!(stored.records() == plain.records(), "{:?} to {name}", batch.codec());
            }
        }
    });
}

#[test]
fn the_size_limit_applies_to_a_batch_as_it_is_stored() {
    on_every_shape(|node| {
        let mut client = node.client();
        let limit = ("max.message.bytes", "5000");
        let as_sent = client.new_topic(1, &[limit]);
        let inflating = client.new_topic(1, &[limit, ("compression.type", "uncompressed")]);
        let records = Batch::filler(50_000).compressed(Codec::Gzip).encode();

        assert_eq!(client.offer(&as_sent, 0, records.clone()).error_code, NONE);
        assert_eq!(client.offer(&inflating, 0, records).error_code, MESSAGE_TOO_LARGE);
    });
}

#[test]
fn zstd_needs_produce_7() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let request = topic.produce([(0, Batch::of(["a"]).compressed(Codec::Zstd).encode())]);
        let codes = [6, 7].map(|version| only(produced(client.call(version, &request))).error_code);
        assert_eq!(codes, [UNSUPPORTED_COMPRESSION_TYPE, NONE]);
    });
}
