use corelane_protocol::Uuid;

use super::{Violation::*, *};
use crate::simulation::topics::Compaction;

fn key() -> PartitionKey {
    PartitionKey { topic: "t".into(), topic_id: Uuid::ZERO, index: 0 }
}

fn value(serial: u32) -> Value {
    Value { writer: 1, serial }
}

fn ack(offset: i64, serial: u32) -> Event {
    Event::Acknowledged { offset, value: value(serial) }
}

fn read(offset: i64, serial: u32) -> Event {
    Event::Read { observer: 2, offset, value: value(serial) }
}

fn end(offset: i64) -> Event {
    Event::End { observer: 2, offset }
}

fn at(time: u64) -> Span {
    Instant::from_nanos(time)..=Instant::from_nanos(time)
}

/// The first event happens at time 1, the second at 2, and so on.
fn history(events: &[Event]) -> History {
    let mut history = History::default();
    for (time, event) in (0..).zip([&Event::NewWriter(1)].into_iter().chain(events)) {
        history.record(&key(), at(time), *event);
    }
    history
}

fn log(start: i64, serials: &[u32]) -> FinalLog {
    let values = (start..).zip(serials.iter().copied().map(value)).collect();
    FinalLog { start, end: start + serials.len() as i64, values }
}

fn plan(has_retention: bool) -> TopicPlan {
    TopicPlan { has_retention, ..TopicPlan::plain("t", 1, 1) }
}

fn verdict(events: &[Event], serials: &[u32]) -> Violation {
    history(events).judge(&key(), &plan(false), Some(&log(0, serials))).unwrap_err()
}

#[test]
fn a_good_history_passes_although_some_records_were_never_acknowledged_or_stored() {
    let events = [ack(0, 0), read(0, 0), end(1), end(2), read(1, 2), ack(2, 3), end(3)];
    assert_eq!(history(&events).judge(&key(), &plan(false), Some(&log(0, &[0, 2, 3]))), Ok(()));
}

#[test]
fn lost_replaced_and_vanished_records_are_caught() {
    assert!(matches!(verdict(&[ack(1, 1)], &[0]), AcknowledgedButLost { offset: 1, .. }));
    assert!(matches!(verdict(&[ack(1, 1)], &[0, 2]), AcknowledgedButLost { offset: 1, .. }));
    assert!(matches!(verdict(&[read(1, 1)], &[0, 2]), ReadButVanished { offset: 1, .. }));
}

#[test]
fn duplicated_reordered_and_foreign_records_are_caught() {
    assert!(matches!(verdict(&[], &[0, 1, 0]), Duplicated { offsets: [0, 2], .. }));
    assert!(matches!(verdict(&[], &[0, 2, 1]), Reordered { offset: 2, .. }));
    let foreign =
        FinalLog { start: 0, end: 1, values: [(0, Value { writer: 9, serial: 0 })].into() };
    assert!(matches!(
        history(&[]).judge(&key(), &plan(false), Some(&foreign)),
        Err(NeverSent { .. })
    ));
}

#[test]
fn an_end_below_an_earlier_end_or_a_record_that_was_read_is_caught() {
    assert_eq!(verdict(&[end(2), end(1)], &[0, 1]), EndFell { from: 2, to: 1 });
    assert_eq!(verdict(&[read(1, 1), end(1)], &[0, 1]), EndFell { from: 2, to: 1 });
    assert_eq!(verdict(&[end(3)], &[0, 1]), EndFell { from: 3, to: 2 });
}

#[test]
fn errors_without_a_cause_are_caught() {
    let out_of_range = Event::OutOfRange { offset: 0, start: 0 };
    assert_eq!(verdict(&[out_of_range], &[]), FalseOutOfRange { offset: 0 });
    assert_eq!(verdict(&[Event::Diverged { offset: 0 }], &[]), FalseDivergence { offset: 0 });
    assert_eq!(
        verdict(&[Event::OutOfSequence { writer: 1 }], &[]),
        FalseSequenceError { writer: 1 }
    );
}

#[test]
fn only_retention_may_take_the_front_and_an_offset_keeps_one_value_even_there() {
    let (rest, passed) = (log(2, &[2]), Event::OutOfRange { offset: 1, start: 2 });
    let good = history(&[ack(0, 0), passed]);
    assert_eq!(good.judge(&key(), &plan(true), Some(&rest)), Ok(()));
    assert_eq!(
        good.judge(&key(), &plan(false), Some(&rest)),
        Err(DeletedWithoutRetention { start: 2 })
    );
    for log in [Some(&rest), None] {
        let verdict = history(&[ack(0, 0), read(0, 1)]).judge(&key(), &plan(true), log);
        assert!(matches!(verdict, Err(TwoValues { offset: 0, .. })));
    }
}

#[test]
fn an_excuse_covers_neither_what_came_before_it_nor_what_came_after() {
    let mut history = history(&[ack(0, 0), ack(1, 1), ack(1, 2)]);
    history.excuse("t", at(2));
    assert_eq!(history.judge(&key(), &plan(false), Some(&log(0, &[0, 2]))), Ok(()));
    assert!(history.judge(&key(), &plan(false), Some(&log(0, &[0]))).is_err());
    assert!(history.judge(&key(), &plan(false), Some(&log(0, &[1, 2]))).is_err());
}

#[test]
fn only_compaction_may_leave_gaps_and_only_of_displaced_records_and_ended_keys() {
    let history = history(&(0..6).map(|serial| ack(serial.into(), serial)).collect::<Vec<_>>());
    let leaving = |serials: &[u32]| {
        let values = serials.iter().map(|&serial| (serial.into(), value(serial))).collect();
        FinalLog { start: 0, end: 6, values }
    };
    let compacted = TopicPlan { compaction: Compaction::Prompt, ..plan(false) };
    let verdict = |serials| history.judge(&key(), &compacted, Some(&leaving(serials)));

    assert_eq!([verdict(&[5]), verdict(&[1, 2, 4, 5])], [Ok(()), Ok(())]);
    assert!(matches!(verdict(&[2, 4]), Err(AcknowledgedButLost { offset: 5, .. })));
    assert_eq!(verdict(&[1, 5]), Err(OutlivedItsTombstone { value: value(1) }));
    let unseen = self::history(&[]).judge(&key(), &plan(false), Some(&leaving(&[5])));
    assert_eq!(unseen, Err(Gap { start: 0, end: 6, records: 1 }));
}
