//! Runs a test for many seeds, and says how to replay those that fail.

use std::{
    env, fmt,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Once,
    thread,
};

use tracing_subscriber::fmt::format::Writer;

use crate::platform::sim::whereabouts;

const SEEDS_VARIABLE: &str = "CORELANE_SEEDS";
const LOG_VARIABLE: &str = "CORELANE_LOG";

/// Runs `usual`, unless the environment names other seeds.
pub(super) fn for_each_seed(usual: Range<u64>, run: impl Fn(u64)) {
    let seeds = env::var(SEEDS_VARIABLE).map_or(usual, |text| {
        parse_seeds(&text).unwrap_or_else(|| panic!("{SEEDS_VARIABLE} must be like 7 or 0..5000"))
    });
    show_logs_if_asked();
    let test = thread::current().name().unwrap_or_default().to_owned();
    let fails = |seed: &u64| catch_unwind(AssertUnwindSafe(|| run(*seed))).is_err();
    let replays: Vec<_> = seeds.filter(fails).map(|seed| replay_command(&test, seed)).collect();
    assert!(replays.is_empty(), "replay the seeds that failed with:\n{}", replays.join("\n"));
}

fn replay_command(test: &str, seed: u64) -> String {
    let command = "cargo test -p corelane --lib -- --include-ignored --exact";
    format!("{SEEDS_VARIABLE}={seed} {LOG_VARIABLE}=info {command} {test}")
}

fn parse_seeds(text: &str) -> Option<Range<u64>> {
    match text.split_once("..") {
        Some((from, to)) => Some(from.parse().ok()?..to.parse().ok()?),
        None => text.parse().ok().map(|seed| seed..seed + 1),
    }
    .filter(|seeds| !seeds.is_empty())
}

fn show_logs_if_asked() {
    static SET_UP: Once = Once::new();
    let Ok(level) = env::var(LOG_VARIABLE) else { return };
    let level: tracing::Level = level.parse().expect("a level such as info or debug");
    let stamp: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        let (elapsed, host) = whereabouts();
        write!(line, "{:10.6} {host:7}", elapsed.as_secs_f64())
    };
    SET_UP.call_once(|| {
        let format = tracing_subscriber::fmt().with_timer(stamp).with_target(false);
        format.with_ansi(false).with_max_level(level).with_test_writer().init();
    });
}

#[test]
fn one_seed_or_a_range_can_be_named() {
    assert_eq!(parse_seeds("7"), Some(7..8));
    assert_eq!(parse_seeds("10..5000"), Some(10..5000));
    assert_eq!([parse_seeds("5..5"), parse_seeds("many")], [None, None]);
}
