use corelane_protocol::LeaderEpoch;

use super::*;
use crate::state::tests::{ID, SETTINGS, batch_at};

fn rules() -> CompactionRules {
    CompactionRules {
        min_dirty_ratio: 0.5,
        min_lag_ms: 0,
        max_lag_ms: i64::MAX,
        delete_retention_ms: 1000,
        key_memory_bytes: 1 << 20,
        batches: BatchRules::default(),
    }
}

/// One committed record in each segment, the active one too. Offset `n` is from time `100 * n`.
fn log_of(records: i64) -> LogState {
    let mut log = LogState::new(ID, SETTINGS, Offset(0), 0);
    for offset in 0..records {
        if offset > 0 {
            log.roll();
        }
        log.append(&batch_at(offset, &[100 * offset], 100), 100 * offset);
    }
    log.note_high_watermark(Offset(records));
    log
}

fn limit(log: &LogState, rules: &CompactionRules, now_ms: i64) -> Option<i64> {
    log.plan_compaction(rules, now_ms).map(|plan| plan.limit.0)
}

fn marks(wanted_end: i64, agreed_end: i64) -> CompactionMarks {
    CompactionMarks { wanted_end: Offset(wanted_end), agreed_end: Offset(agreed_end) }
}

#[test]
fn a_pass_waits_for_the_dirty_ratio_unless_the_maximum_lag_is_over() {
    let mut log = log_of(11);
    log.compaction.clean_end = Offset(4);
    assert_eq!(limit(&log, &rules(), 2000), Some(10));
    log.compaction.clean_end = Offset(5);
    assert_eq!(limit(&log, &rules(), 2000), None);

    let hurried = CompactionRules { max_lag_ms: 1500, ..rules() };
    assert_eq!([limit(&log, &hurried, 2000), limit(&log, &hurried, 2001)], [None, Some(10)]);
    for (now_ms, reached) in [(2500, 10), (2501, 11), (9000, 11)] {
        log.roll_for_compaction(&hurried, now_ms);
        assert_eq!(limit(&log, &hurried, now_ms), Some(reached));
    }
}

#[test]
fn a_pass_stops_at_young_and_at_uncommitted_records() {
    let (mut log, patient) = (log_of(11), CompactionRules { min_lag_ms: 1000, ..rules() });
    assert_eq!([999, 1000, 1350].map(|now| limit(&log, &patient, now)), [None, Some(1), Some(4)]);
    log.note_high_watermark(Offset(3));
    assert_eq!(limit(&log, &patient, 9000), Some(3));
}

#[test]
fn a_tombstone_is_due_a_retention_time_after_all_replicas_have_compacted_it() {
    let mut log = log_of(5);
    (log.compaction.clean_end, log.segments[2].first_purgeable) = (Offset(4), Some(Offset(2)));
    log.note_agreed_end(Offset(2), 0);
    assert_eq!(limit(&log, &rules(), 5000), None);
    log.note_agreed_end(Offset(3), 5000);
    assert_eq!([5999, 6000].map(|now_ms| limit(&log, &rules(), now_ms)), [None, Some(4)]);
}

#[test]
fn agreements_are_bounded_and_never_ripen_early() {
    let mut log = log_of(1);
    (1..1000).for_each(|end| log.note_agreed_end(Offset(end), 10 * end));
    let agreements = &log.compaction.agreements;
    assert_eq!((agreements.len(), log.compaction.agreed_end()), (MAX_AGREEMENTS, Offset(999)));
    assert!(agreements.iter().all(|(end, since_ms)| *since_ms == 10 * end.0));
    assert!(agreements.windows(2).all(|pair| pair[1].1 - pair[0].1 < 1000), "{agreements:?}");
}

#[test]
fn a_follower_keeps_step_with_its_leader_whatever_its_own_ratio() {
    let mut log = log_of(11);
    log.compaction.clean_end = Offset(9);
    assert!(log.follow_compaction(marks(11, 9), 0));
    log.roll_for_compaction(&rules(), 0);
    assert_eq!(limit(&log, &rules(), 0), Some(11));
}

#[test]
fn a_log_that_ends_before_what_all_agreed_on_continues_only_if_it_was_copied_since() {
    assert!(log_of(5).follow_compaction(marks(20, 5), 0));
    assert!(!log_of(5).follow_compaction(marks(20, 6), 0));

    let mut copy = log_of(0);
    assert!(copy.follow_compaction(marks(20, 6), 0));
    copy.append(&batch_at(0, &[0], 1), 0);
    assert!(copy.follow_compaction(marks(20, 6), 0));
    assert!(!copy.can_cut_at(Offset(19)));
    assert!(!copy.follow_compaction(marks(10, 6), 0), "this leader lost what displaced records");
}

#[test]
fn gaps_are_bridged_epoch_by_epoch_from_any_offset() {
    let mut log = log_of(0);
    for (epoch, start) in [(1, 0), (2, 4), (5, 9)] {
        log.epochs.observe(LeaderEpoch(epoch), Offset(start));
    }
    let mut kept = batch_at(7, &[0], 1);
    kept.header.leader_epoch = LeaderEpoch(2);
    let last = Batch::placeholder(Offset(9), Offset(12), LeaderEpoch(5));
    let bridged = |from, batches: &[&Batch]| -> Vec<_> {
        let whole = log.without_gaps(Offset(from), batches.iter().copied().cloned().collect());
        let headers = whole.into_iter().map(|batch| batch.header);
        headers.map(|it| (it.base_offset.0, it.last_offset().0, it.leader_epoch.0)).collect()
    };

    let expected = [(2, 3, 1), (4, 6, 2), (7, 7, 2), (8, 8, 2), (9, 12, 5)];
    assert_eq!(bridged(2, &[&kept, &last]), expected);
    assert_eq!(bridged(11, &[&last]), [(11, 12, 5)]);
}
