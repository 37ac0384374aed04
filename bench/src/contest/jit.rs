//! A JVM's compiler threads. While they are busy it is not warm, however flat its cost looks.

use std::{fs, time::Duration};

use anyhow::Result;
use rustix::{
    process::Pid,
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

use crate::usage::Processes;

pub struct Compilers(Vec<Pid>);

/// Threads that borrow this process's CPUs until it is dropped, each with its own.
pub struct Hurried(Vec<(Pid, CpuSet)>);

impl Compilers {
    /// Finds none in a process that is not a JVM.
    pub fn of(processes: &Processes) -> Result<Self> {
        let mut threads = Vec::new();
        for pid in &processes.0 {
            for task in fs::read_dir(format!("/proc/{pid}/task"))?.flatten() {
                let name = fs::read_to_string(task.path().join("comm")).unwrap_or_default();
                let id = task.file_name().to_str().and_then(|id| Pid::from_raw(id.parse().ok()?));
                threads.extend(id.filter(|_| name.contains("CompilerThre")));
            }
        }
        Ok(Self(threads))
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    /// Lets them finish sooner.
    pub fn hurry(&self) -> Result<Hurried> {
        let mut hurried = Hurried(Vec::new());
        for &id in &self.0 {
            if let Ok(own_cpus) = sched_getaffinity(Some(id)) {
                hurried.0.push((id, own_cpus));
                sched_setaffinity(Some(id), &sched_getaffinity(None)?)?;
            }
        }
        Ok(hurried)
    }

    pub fn cpu(&self) -> Duration {
        let nanos = self.0.iter().filter_map(|id| {
            let stats = fs::read_to_string(format!("/proc/{}/schedstat", id.as_raw_pid())).ok()?;
            stats.split(' ').next()?.parse::<u64>().ok()
        });
        Duration::from_nanos(nanos.sum())
    }
}

impl Drop for Hurried {
    fn drop(&mut self) {
        for (id, own_cpus) in &self.0 {
            // The only failure is a thread that has ended.
            sched_setaffinity(Some(*id), own_cpus).ok();
        }
    }
}
