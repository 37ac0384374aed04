//! What every campaign is told: the broker, the folder and the length of the run.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

#[derive(Args)]
pub struct Run {
    /// A new or empty folder for the nodes' logs and the results
    dir: PathBuf,
    /// How long to run. Time in which the campaign was suspended does not count
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub minutes: u64,
    /// The broker [default: `corelane` beside this program]
    #[arg(long, value_name = "FILE")]
    corelane: Option<PathBuf>,
    /// A setting for all nodes, which outranks the campaign's own
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

impl Run {
    pub fn length(&self) -> Duration {
        Duration::from_secs(60 * self.minutes)
    }

    pub fn broker(&self) -> Result<PathBuf> {
        let beside = std::env::current_exe()?.with_file_name("corelane");
        let binary = std::path::absolute(self.corelane.as_ref().unwrap_or(&beside))?;
        ensure!(
            binary.is_file(),
            "there is no {}; build the broker, or name it with --corelane",
            binary.display()
        );
        Ok(binary)
    }

    /// Lines of a properties file, in which the last value of a key counts.
    pub fn settings_after(&self, own: &str) -> String {
        format!("{own}{}\n", self.settings.join("\n"))
    }

    pub fn fresh_dir(&self) -> Result<PathBuf> {
        let shown = self.dir.display();
        fs::create_dir_all(&self.dir).with_context(|| format!("cannot make {shown}"))?;
        ensure!(fs::read_dir(&self.dir)?.next().is_none(), "{shown} is not empty; name another");
        Ok(self.dir.canonicalize()?)
    }
}
