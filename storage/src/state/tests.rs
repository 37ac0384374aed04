use corelane_protocol::{Uuid, batch::BatchBuilder};

use super::*;

pub(crate) const ID: PartitionId = PartitionId { topic: Uuid([7; 16]), index: 3 };
pub(crate) const SETTINGS: LogSettings = LogSettings {
    segment_bytes: 1 << 30,
    segment_ms: 1_000_000,
    segment_jitter_ms: 0,
    index_interval_bytes: 4096,
    max_index_bytes: 1 << 20,
    retention_ms: None,
    retention_bytes: None,
    producer_expiry_ms: 1000,
};

pub(crate) fn batch_at(offset: i64, timestamps: &[i64], value_bytes: usize) -> Batch {
    let mut builder = BatchBuilder::new();
    timestamps.iter().for_each(|timestamp| {
        builder.push(*timestamp, None, Some(&vec![offset as u8; value_bytes]))
    });
    let mut batch = builder.build();
    (batch.header.base_offset, batch.header.leader_epoch) = (Offset(offset), LeaderEpoch(0));
    batch
}

fn log(settings: LogSettings) -> LogState {
    LogState::new(ID, settings, Offset(0), 0)
}

fn add(log: &mut LogState, timestamp: i64, now_ms: i64) -> bool {
    log.append(&batch_at(log.end_offset().0, &[timestamp], 100), now_ms)
}

/// Sends `records` as (producer, epoch, sequence), and appends them if they may be.
fn send(
    log: &mut LogState,
    (id, epoch, sequence): (i64, i16, i32),
    records: usize,
    now_ms: i64,
) -> SequenceCheck {
    let mut batch = batch_at(log.end_offset().0, &vec![5; records], 1);
    (batch.header.producer_id, batch.header.producer_epoch, batch.header.base_sequence) =
        (id, epoch, sequence);
    batch.header.leader_epoch = log.epochs.latest().unwrap_or(LeaderEpoch(0));
    let check = log.check_sequence(&batch.header, now_ms);
    if matches!(check, SequenceCheck::Append | SequenceCheck::Stranger) {
        log.append(&batch, now_ms);
    }
    check
}

#[test]
fn the_last_five_batches_are_known_as_duplicates_also_after_a_checkpoint() {
    let mut log = log(SETTINGS);
    (0..6).for_each(|n| assert_eq!(send(&mut log, (1, 0, n * 2), 2, 0), SequenceCheck::Append));
    let mut checkpoint = Vec::new();
    log.encode(&mut checkpoint);
    let mut log = LogState::decode(&mut &checkpoint[..], ID, SETTINGS).unwrap();

    assert_eq!(send(&mut log, (1, 0, 0), 2, 0), SequenceCheck::OutOfOrder { expected: 12 });
    for n in 1..6 {
        let original =
            SequenceCheck::Duplicate { base_offset: Offset((n * 2).into()), timestamp: 5 };
        assert_eq!(send(&mut log, (1, 0, n * 2), 2, 0), original);
    }
}

#[test]
fn the_last_five_batches_of_each_of_three_leaders_are_known_as_duplicates() {
    let mut log = log(SETTINGS);
    for leader in 0..4 {
        log.begin_epoch(LeaderEpoch(leader));
        for sequence in leader * 10..leader * 10 + 10 {
            assert_eq!(send(&mut log, (1, 0, sequence), 1, 0), SequenceCheck::Append);
        }
    }
    let mut checkpoint = Vec::new();
    log.encode(&mut checkpoint);
    let mut log = LogState::decode(&mut &checkpoint[..], ID, SETTINGS).unwrap();

    for sequence in 0..40 {
        let expected = match sequence >= 10 && sequence % 10 >= 5 {
            true => SequenceCheck::Duplicate { base_offset: Offset(sequence.into()), timestamp: 5 },
            false => SequenceCheck::OutOfOrder { expected: 40 },
        };
        assert_eq!(send(&mut log, (1, 0, sequence), 1, 0), expected, "{sequence}");
    }
}

#[test]
fn after_a_cut_of_all_five_batches_in_flight_their_retries_must_still_come_in_order() {
    let mut log = log(SETTINGS);
    (0..8).for_each(|n| assert_eq!(send(&mut log, (1, 0, n), 1, 0), SequenceCheck::Append));

    log.producers.drop_from(Offset(3));

    assert_eq!(send(&mut log, (1, 0, 4), 1, 0), SequenceCheck::OutOfOrder { expected: 3 });
    assert_eq!(send(&mut log, (1, 0, 3), 1, 0), SequenceCheck::Append);
}

#[test]
fn only_a_log_that_never_held_a_record_insists_on_sequence_zero() {
    let mut log = log(SETTINGS);
    assert_eq!(send(&mut log, (1, 0, 17), 5, 0), SequenceCheck::OutOfOrder { expected: 0 });
    assert_eq!(send(&mut log, (1, 0, 0), 17, 0), SequenceCheck::Append);
    assert_eq!(send(&mut log, (2, 0, i32::MAX - 1), 3, 0), SequenceCheck::Stranger);
    assert_eq!(send(&mut log, (2, 0, 1), 1, 0), SequenceCheck::Append);
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old_one_until_the_producer_expires() {
    let mut log = log(SETTINGS);
    send(&mut log, (1, 0, 0), 1, 0);
    assert_eq!(send(&mut log, (1, 1, 1), 1, 0), SequenceCheck::OutOfOrder { expected: 0 });
    assert_eq!(send(&mut log, (1, 1, 0), 1, 0), SequenceCheck::Append);
    assert_eq!(send(&mut log, (1, 0, 1), 1, 1000), SequenceCheck::StaleEpoch { current: 1 });
    assert_eq!(send(&mut log, (1, 0, 1), 1, 1001), SequenceCheck::Stranger);
}

#[test]
fn a_crowd_of_one_time_producers_does_not_push_out_a_steady_one() {
    let mut log = log(SETTINGS);
    for round in 0..50 {
        send(&mut log, (0, 0, round), 1, 0);
        for n in 1..=1000 {
            send(&mut log, (i64::from(round) * 1000 + n, 0, 0), 1, 0);
        }
        assert!(matches!(send(&mut log, (0, 0, round), 1, 0), SequenceCheck::Duplicate { .. }));
    }
    assert_eq!(send(&mut log, (1, 0, 9), 1, 0), SequenceCheck::Stranger, "the oldest is forgotten");
}

#[test]
fn segments_roll_by_size_and_by_the_age_of_their_records() {
    let size = batch_at(0, &[0], 100).header.size() as u64;
    let mut log = log(LogSettings { segment_bytes: 3 * size, segment_ms: 50, ..SETTINGS });
    let rolls = [0, 0, 0, 0, 50, 51].map(|timestamp| add(&mut log, timestamp, 0));
    assert_eq!(rolls, [false, false, false, true, false, true]);
}

#[test]
fn jitter_makes_segments_roll_early_by_different_amounts() {
    let mut log = log(LogSettings { segment_ms: 100, segment_jitter_ms: 50, ..SETTINGS });
    let rolls: Vec<i64> = (0..2000).filter(|timestamp| add(&mut log, *timestamp, 0)).collect();
    let spans: Vec<i64> = rolls.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(spans.iter().all(|span| (51..=101).contains(span)), "{spans:?}");
    assert!(spans.iter().any(|span| *span != spans[0]), "{spans:?}");
}

#[test]
fn retention_keeps_at_least_its_bytes_and_ends_future_timestamps_by_the_brokers_clock() {
    let size = batch_at(0, &[0], 100).header.size() as u64;
    let mut log = log(LogSettings { segment_bytes: size, ..SETTINGS });
    for (timestamp, now_ms) in [(i64::MAX, 100), (200, 900), (300, 900), (400, 900)] {
        add(&mut log, timestamp, now_ms);
    }
    log.settings.retention_bytes = Some(2 * size + 1);
    assert_eq!(log.expired_segments(Offset(4), 1000), 1);
    (log.settings.retention_bytes, log.settings.retention_ms) = (None, Some(700));
    assert_eq!(log.expired_segments(Offset(4), 1000), 2);
    assert_eq!(log.expired_segments(Offset(3), 5000), 3, "never past the limit");
}
