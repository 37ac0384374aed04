//! What is stored for a batch that passes.

use corelane_protocol::batch::{Batch, BatchBuilder, BatchHeader, BatchRules, Compression};
use corelane_protocol::{LeaderEpoch, Offset};
use kafka_protocol::records::RecordBatchDecoder;

use crate::{NOW, contents, edited, pack, produce, three_records, with_body};

#[test]
fn another_implementation_reads_a_built_and_stamped_batch() {
    let mut batch = three_records(Compression::None);
    (batch.header.base_offset, batch.header.leader_epoch) = (Offset(100), LeaderEpoch(4));
    assert_eq!(Batch::parse(batch.to_bytes()).as_ref(), Some(&batch));

    let theirs = RecordBatchDecoder::decode(&mut batch.to_bytes()).unwrap().records;
    let ours = batch.records(0).unwrap();
    assert_eq!((ours.iter().count(), theirs.len()), (3, 3));
    for (ours, theirs) in ours.iter().map(Result::unwrap).zip(&theirs) {
        assert_eq!(
            (theirs.partition_leader_epoch, theirs.producer_id, theirs.producer_epoch),
            (4, 7, 1)
        );
        assert_eq!((ours.offset.0, ours.timestamp), (theirs.offset, theirs.timestamp));
        assert_eq!((ours.key, ours.value), (theirs.key.as_deref(), theirs.value.as_deref()));
        assert!(
            ours.headers
                .eq(theirs.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref())))
        );
    }
    let last = &theirs[2];
    assert_eq!(
        (last.offset, last.sequence, last.timestamp, last.headers.len()),
        (102, 22, NOW - 30, 2)
    );
    assert_eq!((batch.header.last_sequence(), batch.header.next_offset()), (22, Offset(103)));
}

#[test]
fn sequences_wrap_to_zero() {
    let header = three_records(Compression::None).header;
    let last = |base_sequence| BatchHeader { base_sequence, ..header }.last_sequence();
    assert_eq!([i32::MAX - 2, i32::MAX - 1, i32::MAX, -1].map(last), [i32::MAX, 0, 1, -1]);
}

#[test]
fn a_good_batch_is_stored_as_sent_without_a_copy() {
    for codec in Compression::ALL {
        for compression in [None, Some(codec)] {
            let sent = three_records(codec).to_bytes();
            let stored =
                produce(sent.clone(), &BatchRules { compression, ..Default::default() }).unwrap();
            assert_eq!(stored.to_bytes(), sent);
            assert_eq!(stored.body.as_ptr(), sent[BatchHeader::LEN..].as_ptr());
        }
    }
}

#[test]
fn part_of_a_second_batch_is_dropped() {
    let batch = three_records(Compression::None);
    let sent = [&batch.to_bytes()[..], &batch.to_bytes()[..70]].concat();
    assert_eq!(produce(sent.into(), &BatchRules::default()), Ok(batch));
}

#[test]
fn a_wrong_max_timestamp_is_corrected() {
    for codec in Compression::ALL {
        let sent = edited(three_records(codec), |batch| batch.header.max_timestamp = -1);
        let stored = produce(sent, &BatchRules::default()).unwrap();
        assert_eq!(stored.header.max_timestamp, NOW - 10);
        assert_eq!(stored, three_records(codec));
    }
}

#[test]
fn log_append_time_replaces_every_timestamp_and_lifts_their_limits() {
    let rules =
        BatchRules { log_append_time: true, timestamp_before_max_ms: 0, ..Default::default() };
    for codec in Compression::ALL {
        let stored = produce(three_records(codec).to_bytes(), &rules).unwrap();
        assert!(
            stored.header.has_log_append_time() && stored.header.crc_matches(&stored.to_bytes())
        );
        let records = stored.records(1000).unwrap();
        assert!(records.iter().map(|record| record.unwrap().timestamp).eq([NOW; 3]));
    }
}

#[test]
fn a_producers_log_append_mark_cannot_hide_timestamps_from_the_limits() {
    let sent = edited(three_records(Compression::None), |batch| {
        batch.header.attributes |= 0x08;
        batch.header.base_timestamp = i64::MAX / 2;
    });
    let stored = produce(sent, &BatchRules::default()).unwrap();
    assert!(!stored.header.has_log_append_time());
    assert!(
        stored.records(0).unwrap().iter().map(|record| record.unwrap().timestamp).eq([NOW - 10; 3])
    );
}

#[test]
fn timestamps_at_the_limits_and_missing_ones_pass() {
    let rules =
        BatchRules { timestamp_before_max_ms: 5, timestamp_after_max_ms: 9, ..Default::default() };
    let mut builder = BatchBuilder::new();
    for timestamp in [NOW - 5, NOW + 9, -1] {
        builder.push(timestamp, None, None);
    }
    assert_eq!(produce(builder.build().to_bytes(), &rules).unwrap().header.max_timestamp, NOW + 9);
}

#[test]
fn any_codec_is_converted_to_the_topics() {
    for sent in Compression::ALL {
        for wanted in Compression::ALL {
            let rules = BatchRules { compression: Some(wanted), ..Default::default() };
            let stored = produce(three_records(sent).to_bytes(), &rules).unwrap();
            assert_eq!(stored, three_records(wanted), "{sent} to {wanted}");
            assert_eq!(contents(&stored), contents(&three_records(Compression::None)));
        }
    }
}

#[test]
fn the_topics_level_is_used_for_conversion() {
    let mut builder = BatchBuilder::new();
    for number in 0..2000_u64 {
        builder.push(
            NOW,
            None,
            Some(format!("order {} of {}", number * number, number % 7).as_bytes()),
        );
    }
    let sent = builder.build().to_bytes();
    let size = |codec, gzip_level, zstd_level| {
        let rules =
            BatchRules { compression: Some(codec), gzip_level, zstd_level, ..Default::default() };
        produce(sent.clone(), &rules).unwrap().header.size()
    };
    assert!(size(Compression::Gzip, 9, 3) < size(Compression::Gzip, 1, 3));
    assert!(size(Compression::Zstd, -1, 15) < size(Compression::Zstd, -1, -50));
}

#[test]
fn records_with_wrong_offsets_are_renumbered() {
    let record = |zigzag_offset| [12, 0, 0, zigzag_offset, 1, 1, 0];
    for codec in Compression::ALL {
        let sent = with_body(codec, pack(codec, &[record(0), record(0), record(18)].concat()));
        let stored = produce(sent, &BatchRules::default()).unwrap();
        assert_eq!(stored.header.compression(), Some(codec));
        assert_eq!(contents(&stored).len(), 3);
        assert!(
            stored.records(100).unwrap().iter().map(|record| record.unwrap().offset.0).eq(0..3)
        );
    }
}

#[test]
fn records_of_any_size_survive_being_inflated_in_pieces() {
    let mut random = fastrand::Rng::with_seed(5);
    let noise: Vec<u8> = (0..100_000).map(|_| random.u8(..)).chain(vec![0; 300_000]).collect();
    let mut builder = BatchBuilder::new();
    for index in 0..3000 {
        let len = if index == 1500 { noise.len() } else { random.usize(..300) };
        builder.push(random.i64(0..NOW), None, Some(&noise[..len]));
    }
    let plain = builder.clone().build();
    for codec in Compression::ALL {
        let batch = builder.clone().compression(codec).build();
        assert!(produce(batch.to_bytes(), &BatchRules::default()) == Ok(batch.clone()), "{codec}");
        assert!(batch.records(1 << 20).unwrap().iter().eq(&plain.records(0).unwrap()), "{codec}");
    }
}
