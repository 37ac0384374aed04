//! `corelane log verify`.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "it runs without a node, and must work on a read-only disk"
)]

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use corelane_quorum::log_file;
use corelane_storage::verify::{self, Report};
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::{Value, json};

use super::client::Failure;
use crate::{
    controller::METADATA_LOG_FILE,
    node::data_dir::{LOCK_FILE, METADATA_LOG_FOLDER},
};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Action {
    /// Read all that a stopped node has stored, and say what is damaged. Changes nothing
    Verify {
        /// A folder of log.dirs, or one partition's folder in it
        dir: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn run(Action::Verify { dir, json }: &Action) -> Result<(), Failure> {
    let unreadable = |why| Failure::lasting(format!("cannot read {}: {why}", dir.display()));
    let entries = fs::read_dir(dir).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut entries: Vec<_> = entries.map_err(unreadable)?;
    entries.sort();
    let mut report = Report::default();
    if verify::is_partition(dir) {
        let _lock = keep_nodes_out(&dir.join(".."))?;
        report.check_partition(dir);
    } else {
        let _lock = keep_nodes_out(dir)?;
        let is_live =
            |path: &&PathBuf| path.to_string_lossy().ends_with(|last: char| last.is_ascii_digit());
        for partition in entries.iter().filter(is_live).filter(|path| verify::is_partition(path)) {
            report.check_partition(partition);
        }
        let has_metadata = check_metadata_log(dir, &mut report);
        if report.partitions == 0 && !has_metadata && !dir.join(LOCK_FILE).exists() {
            let dir = dir.display();
            return Err(Failure::lasting(format!(
                "{dir} holds no data of Corelane; name a folder of log.dirs"
            )));
        }
    }
    print(&report, *json)?;
    match report.findings.iter().filter(|finding| finding.is_damage).count() {
        0 => Ok(()),
        count => Err(Failure::lasting(format!(
            "damaged files: {count}; docs/operations.md says how to restore a replica"
        ))),
    }
}

fn keep_nodes_out(log_dir: &Path) -> Result<Option<File>, Failure> {
    let Ok(file) = File::open(log_dir.join(LOCK_FILE)) else { return Ok(None) };
    match fcntl_lock(&file, FlockOperation::NonBlockingLockShared) {
        Ok(()) => Ok(Some(file)),
        Err(_) => Err(Failure::lasting("a node is using this folder; stop it, or verify a copy")),
    }
}

/// Returns whether there is one.
fn check_metadata_log(dir: &Path, report: &mut Report) -> bool {
    let path = dir.join(METADATA_LOG_FOLDER).join(METADATA_LOG_FILE);
    match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return false,
        Err(error) => report.damage(&path, format!("it cannot be read: {error}")),
        Ok(content) => match log_file::recover(&content) {
            Err(damage) => report.damage(&path, damage.to_string()),
            Ok(found) if found.valid_bytes < content.len() as u64 => {
                let at = found.valid_bytes;
                report.repairable(&path, format!("an unfinished write at byte {at} is cut off"));
            }
            Ok(_) => {}
        },
    }
    true
}

fn print(report: &Report, as_json: bool) -> io::Result<()> {
    let (mut out, Report { partitions, records, bytes, findings }) = (io::stdout().lock(), report);
    if as_json {
        let findings = findings.iter().map(|it| {
            json!({"file": it.path.to_string_lossy(), "what": it.what, "is_damage": it.is_damage})
        });
        let findings: Value = findings.collect();
        let all = json!({"partitions": partitions, "records": records, "bytes": bytes, "findings": findings});
        return writeln!(out, "{all:#}");
    }
    for finding in findings {
        let kind = if finding.is_damage { "damaged" } else { "repaired at the next start" };
        writeln!(out, "{kind}: {}: {}", finding.path.display(), finding.what)?;
    }
    writeln!(out, "read {records} records and {bytes} bytes in {partitions} partitions")
}
