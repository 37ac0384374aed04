use super::check::{Counts, Kind, Kind::*, Verdict, check};
use super::event::parse;

const TWO_ACKED: &str = "send 0 a; send 0 b; ack a 0; ack b 1";
const BOTH_READ: &str = "read 0 0 a; read 0 1 b; end 0";
const OVER_TWO_PARTITIONS: &str = "begin; send 0 a; send 1 b; ack a 0; ack b 0; commit";

fn try_verdict(histories: &[&str]) -> anyhow::Result<Verdict> {
    let texts: Vec<_> = histories.iter().map(|history| history.replace("; ", "\n")).collect();
    check(&texts.iter().map(|text| parse(text)).collect::<anyhow::Result<Vec<_>>>()?)
}

fn verdict(histories: &[&str]) -> Verdict {
    try_verdict(histories).unwrap()
}

fn kinds(histories: &[&str]) -> Vec<Kind> {
    let mut kinds: Vec<_> = verdict(histories).anomalies.iter().map(|(kind, _)| *kind).collect();
    kinds.dedup();
    kinds
}

#[test]
fn a_sound_run_passes_and_is_counted() {
    let verdict = verdict(&[
        "send 0 a; # a remark; ack a 0; send 0 unanswered",
        "begin; send 0 b; ack b 1; commit; committed; begin; send 0 c; ack c 3; aborted",
        "begin; send 0 d; commit",
        "read 0 0 a; read 0 1 b; seek 0 1; read 0 1 b",
        BOTH_READ,
    ]);
    assert_eq!(verdict.anomalies, [].into());
    let expected = Counts {
        sent: 5,
        acknowledged: 3,
        committed: 1,
        aborted: 1,
        undecided: 1,
        live_reads: 3,
        final_reads: 2,
    };
    assert_eq!(verdict.counts, expected);
    assert_eq!(verdict.shortfall(1), None);
}

#[test]
fn a_value_that_was_acknowledged_committed_or_read_must_stay() {
    assert_eq!(kinds(&[TWO_ACKED, "read 0 0 a; end 0"]), [Lost]);
    assert_eq!(kinds(&["send 0 a; ack a -1", "end 0"]), [Lost]);
    assert_eq!(kinds(&["begin; send 0 a; commit; committed", "end 0"]), [Lost]);
    assert_eq!(kinds(&["send 0 a", "read 0 0 a", "end 0"]), [Lost]);
    assert_eq!(kinds(&["begin; send 0 a; commit", "read 0 0 a", "end 0"]), [Lost]);
}

#[test]
fn an_unanswered_send_or_commit_may_go_either_way() {
    assert_eq!(kinds(&["send 0 a", "end 0"]), []);
    assert_eq!(kinds(&["send 0 a", "read 0 0 a; end 0"]), []);
    assert_eq!(kinds(&[OVER_TWO_PARTITIONS, "end 0; end 1"]), []);
    assert_eq!(kinds(&[OVER_TWO_PARTITIONS, "read 0 0 a; read 1 0 b; end 0; end 1"]), []);
}

#[test]
fn a_transaction_is_all_or_nothing_whatever_its_writer_heard() {
    let half = "read 0 0 a; end 0; end 1";
    assert_eq!(kinds(&[OVER_TWO_PARTITIONS, half]), [PartialTransaction]);
    let committed = format!("{OVER_TWO_PARTITIONS}; committed");
    assert_eq!(kinds(&[&committed, half]), [Lost, PartialTransaction]);
}

#[test]
fn a_value_has_one_offset() {
    assert_eq!(kinds(&["send 0 a", "read 0 0 a; read 0 1 a; end 0"]), [Duplicated]);
    assert_eq!(kinds(&["send 0 a; ack a 5", "read 0 0 a; end 0"]), [Duplicated]);
}

#[test]
fn an_offset_has_one_value() {
    assert_eq!(kinds(&["send 0 a; send 0 b", "read 0 0 a", "read 0 0 b"]), [Conflict]);
    let aborted = "begin; send 0 a; ack a 0; aborted";
    assert_eq!(kinds(&[aborted, "send 0 b", "read 0 0 b; end 0"]), [Conflict]);
}

#[test]
fn only_the_values_of_one_producer_have_an_order() {
    let swapped = "read 0 0 b; read 0 1 a; end 0";
    assert_eq!(kinds(&["send 0 a; send 0 b", swapped]), [Reordered]);
    assert_eq!(kinds(&["send 0 a; restart; send 0 b", swapped]), []);
    assert_eq!(kinds(&["send 0 a", "send 0 b", swapped]), []);
}

#[test]
fn a_reader_neither_goes_back_nor_skips_unless_it_seeks() {
    let with_reader = |reader| kinds(&[TWO_ACKED, reader, BOTH_READ]);
    assert_eq!(with_reader("read 0 0 a; read 0 0 a"), [Reordered]);
    assert_eq!(with_reader("read 0 1 b"), [Skipped]);
    assert_eq!(with_reader("seek 0 1; read 0 1 b; seek 0 0; read 0 0 a"), []);
    assert_eq!(with_reader("read 0 0 a; out-of-range 0 1"), [Truncated]);
}

#[test]
fn no_one_may_read_what_was_aborted_or_abandoned() {
    for ending in ["aborted", "commit; aborted", "restart", "restart; begin; commit; committed"] {
        let writer = format!("begin; send 0 a; ack a 0; {ending}");
        assert_eq!(kinds(&[&writer, "end 0"]), []);
        assert_eq!(kinds(&[&writer, "read 0 0 a", "end 0"]), [AbortedRead], "{ending}");
    }
}

#[test]
fn a_value_that_was_not_sent_to_its_partition_is_corrupt() {
    assert_eq!(kinds(&["send 0 a", "read 0 0 altered; end 0"]), [Corrupt]);
    assert_eq!(kinds(&["send 0 a", "read 1 0 a; end 0; end 1"]), [Corrupt]);
}

#[test]
fn a_run_without_progress_or_a_final_read_proves_nothing() {
    let shortfall = |histories| verdict(histories).shortfall(1).unwrap();
    assert!(shortfall(&[]).contains("0 acknowledged records"));
    assert!(shortfall(&[TWO_ACKED, BOTH_READ]).contains("0 commits"));
    assert!(shortfall(&[TWO_ACKED, "read 0 0 a; read 0 1 b"]).contains("not read to their end"));
}

#[test]
fn a_history_that_no_client_could_have_written_is_refused() {
    for bad in ["read 0 a", "send x a", "ack a 0", "committed", "send 0 a; send 1 a"] {
        assert!(try_verdict(&[bad]).is_err(), "{bad}");
    }
}
