//! Judges what the clients of a campaign saw. Each has written its history to a file.

mod check;
mod event;
#[cfg(test)]
mod tests;
mod writes;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::check::{Counts, check};

const SHOWN_OF_EACH_KIND: usize = 10;

/// Prints the verdict. Fails on an anomaly, and on fewer than `at_least` of any kind of progress.
pub fn judge(dir: &Path, at_least: usize) -> Result<()> {
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| unreadable(dir))? {
        let path = entry?.path();
        files.push((fs::read_to_string(&path).with_context(|| unreadable(&path))?, path));
    }
    let parsed = files.iter().map(|(text, path)| event::parse(text).context(unreadable(path)));
    let verdict = check(&parsed.collect::<Result<Vec<_>>>()?)?;

    let Counts { sent, acknowledged, committed, aborted, undecided, live_reads, final_reads } =
        verdict.counts;
    println!("records: {sent} sent, {acknowledged} acknowledged, {final_reads} in the final log");
    println!("transactions: {committed} committed, {aborted} aborted, {undecided} unanswered");
    println!("live reads: {live_reads}");
    println!("anomalies: {}", verdict.anomalies.len());
    let anomalies: Vec<_> = verdict.anomalies.iter().collect();
    for alike in anomalies.chunk_by(|one, other| one.0 == other.0) {
        println!("{:?}: {}", alike[0].0, alike.len());
        alike.iter().take(SHOWN_OF_EACH_KIND).for_each(|(_, what)| println!("  {what}"));
    }
    ensure!(anomalies.is_empty(), "the histories in {} have anomalies", dir.display());
    match verdict.shortfall(at_least) {
        Some(shortfall) => bail!("the histories prove too little: {shortfall}"),
        None => Ok(()),
    }
}
