//! What one release has stored, every later one opens. `docs/formats.md` has the rules.

mod greetings;
mod newer;
mod opening;
mod writing;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kafka_protocol::messages::GroupId;

use crate::coordinator::requests::Group;
use crate::harness::*;
use crate::security::sasl::users::with_scram;

/// Cargo runs tests in their package's folder.
const FIXTURES: &str = "tests/end_to_end/upgrades/fixtures";

/// The first of January 2020, which dates the records.
const LONG_AGO_MS: i64 = 1_577_836_800_000;
const LONGEST_SESSION_MS: i32 = 1_800_000;
const TIMEOUT_CHECK: &str = "transaction.abort.timed.out.transaction.cleanup.interval.ms";
const SNAPSHOT_BYTES: &str = "metadata.log.max.record.bytes.between.snapshots";

/// The settings for writing and for opening. Under them only transactional ids ever expire.
fn prepare(node: &mut Node) -> &mut Node {
    with_scram(node.with_acls())
        .set("log.retention.ms", -1)
        .set("log.roll.ms", i64::MAX)
        .set("log.retention.check.interval.ms", DAY_MS)
        .set("offsets.retention.minutes", i32::MAX)
        .set("group.consumer.session.timeout.ms", LONGEST_SESSION_MS)
        .set("group.consumer.max.session.timeout.ms", LONGEST_SESSION_MS)
        .set("core.disk.reserve.bytes", 0)
        .set("log.cleaner.backoff.ms", 10)
        .set(TIMEOUT_CHECK, 50)
}

/// Oldest first.
fn fixtures() -> Vec<PathBuf> {
    let mut all: Vec<_> = fs::read_dir(FIXTURES).unwrap().map(|it| it.unwrap().path()).collect();
    all.sort();
    assert!(!all.is_empty());
    all
}

/// Gives a node that has not started the fixture as its data folder.
fn unpack(fixture: &Path, node: &mut Node) {
    fs::create_dir(node.data_dir()).unwrap();
    run(Command::new("tar").arg("-xzf").arg(fixture).arg("-C").arg(node.data_dir()), "");
    prepare(node);
}

fn group(node: &Node, id: &str) -> Group {
    Group::find(node, GroupId(text(id)))
}

/// The values of the `nth` batch of the topic `plain`. It takes a few to fill an index interval.
fn plain_values(nth: i64) -> Vec<(i64, String)> {
    let value = |index| (LONG_AGO_MS + nth * HOUR_MS + index, format!("{nth}.{index} ").repeat(20));
    (0..3).map(value).collect()
}
