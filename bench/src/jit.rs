//! A JVM's compiler threads. While they are busy it is not warm, however flat its cost looks.

use std::{fs, time::Duration};

use anyhow::Result;
use rustix::{
    process::Pid,
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

use crate::usage::Processes;

/// Borrows this process's CPUs for the threads until it is dropped, so that they finish sooner.
pub struct Compilers(Vec<(Pid, CpuSet)>);

impl Compilers {
    /// Finds none in a process that is not a JVM.
    pub fn hurry(processes: &Processes) -> Result<Self> {
        let mut compilers = Self(Vec::new());
        for pid in &processes.0 {
            for task in fs::read_dir(format!("/proc/{pid}/task"))?.flatten() {
                let name = fs::read_to_string(task.path().join("comm")).unwrap_or_default();
                let id = task.file_name().to_str().and_then(|id| Pid::from_raw(id.parse().ok()?));
                if let Some(id) = id.filter(|_| name.contains("CompilerThre"))
                    && let Ok(own_cpus) = sched_getaffinity(Some(id))
                {
                    compilers.0.push((id, own_cpus));
                    sched_setaffinity(Some(id), &sched_getaffinity(None)?)?;
                }
            }
        }
        Ok(compilers)
    }

    pub fn cpu(&self) -> Duration {
        let nanos = self.0.iter().filter_map(|(id, _)| {
            let stats = fs::read_to_string(format!("/proc/{}/schedstat", id.as_raw_pid())).ok()?;
            stats.split(' ').next()?.parse::<u64>().ok()
        });
        Duration::from_nanos(nanos.sum())
    }
}

impl Drop for Compilers {
    fn drop(&mut self) {
        for (id, own_cpus) in &self.0 {
            // The only failure is a thread that has ended.
            sched_setaffinity(Some(*id), own_cpus).ok();
        }
    }
}
