//! The machine, versions and settings of a run.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Role;
use crate::measure::Plan;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// The one that made the load.
    pub machine: Machine,
    pub generator_version: String,
    pub systems: BTreeMap<Role, System>,
    /// Unknown for clusters that were given by address.
    pub placement: Option<Placement>,
    pub rounds: usize,
    pub round_seconds: f64,
    pub paced_round_seconds: Option<f64>,
    pub round_mib: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: String,
    pub cpu_count: usize,
    pub memory_gib: u64,
    pub kernel: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct System {
    pub label: String,
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub broker_cpus: Vec<usize>,
    pub load_cpus: Vec<usize>,
    pub file_system: String,
}

impl Conditions {
    pub fn here(plan: Plan, systems: BTreeMap<Role, System>, placement: Option<Placement>) -> Self {
        let build = if cfg!(debug_assertions) { ", debug build" } else { "" };
        Self {
            machine: Machine::this(),
            generator_version: format!("{}{build}", env!("CARGO_PKG_VERSION")),
            systems,
            placement,
            rounds: plan.rounds,
            round_seconds: plan.round_time.as_secs_f64(),
            paced_round_seconds: None,
            round_mib: plan.round_bytes >> 20,
        }
    }

    /// Targets are set for brokers that the benchmark starts on one CPU.
    pub fn have_targets(&self) -> bool {
        self.placement.as_ref().is_some_and(|placement| placement.broker_cpus.len() == 1)
    }

    /// A few lines for the head or foot of a report.
    pub fn describe(&self) -> Vec<String> {
        let Self { machine, rounds, round_seconds, round_mib, .. } = self;
        let versions = self.systems.values().filter_map(|system| system.version.clone());
        let generator = format!("corelane-bench {}", self.generator_version);
        let list = |cpus: &[usize]| cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let placement = match &self.placement {
            Some(Placement { broker_cpus, load_cpus, file_system }) => format!(
                "Brokers on CPU {}, load on CPU {}, over loopback, with data on {file_system}",
                list(broker_cpus),
                list(load_cpus)
            ),
            None => "Given by address, so the hardware named is that of the generator".to_owned(),
        };
        let paced =
            self.paced_round_seconds.map(|seconds| format!(" ({seconds} s at a fixed rate)"));
        let paced = paced.unwrap_or_default();
        vec![
            machine.to_string(),
            versions.chain([generator]).collect::<Vec<_>>().join("; "),
            placement,
            format!(
                "Rounds: {rounds}, each of {round_seconds} s{paced} or {round_mib} MiB at most"
            ),
        ]
    }
}

impl Machine {
    pub fn this() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let (cpus, memory) = (read("/proc/cpuinfo"), read("/proc/meminfo"));
        let kib = values_of("MemTotal", &memory).next();
        let kib: Option<u64> = kib.and_then(|kib| kib.trim_end_matches(" kB").parse().ok());
        Self {
            cpu: values_of("model name", &cpus).next().unwrap_or("unknown CPU").to_owned(),
            cpu_count: values_of("processor", &cpus).count(),
            memory_gib: kib.unwrap_or(0).div_ceil(1 << 20),
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        }
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cpu, cpu_count, memory_gib, kernel } = self;
        write!(f, "{cpu_count} × {cpu}, {memory_gib} GiB, Linux {kernel}")
    }
}

impl Placement {
    pub fn new(broker_cpus: &[usize], load_cpus: &[usize], data_dir: &Path) -> Self {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let dir = fs::canonicalize(data_dir).unwrap_or_default();
        Self {
            broker_cpus: broker_cpus.to_vec(),
            load_cpus: load_cpus.to_vec(),
            file_system: file_system_of(&dir, &mounts).unwrap_or("an unknown file system").into(),
        }
    }
}

fn values_of<'a>(key: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn file_system_of<'a>(dir: &Path, mounts: &'a str) -> Option<&'a str> {
    let mounts = mounts.lines().filter_map(|line| {
        let mut words = line.split(' ').skip(1);
        words.next().zip(words.next())
    });
    let above = mounts.filter(|(point, _)| dir.starts_with(point));
    above.max_by_key(|(point, _)| point.len()).map(|(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_on_the_file_system_of_its_nearest_mount() {
        let mounts = "none /scratch tmpfs rw 0 0\n/dev/sda / xfs rw 0 0\n";
        assert_eq!(file_system_of(Path::new("/scratch/a"), mounts), Some("tmpfs"));
        assert_eq!(file_system_of(Path::new("/scratchy"), mounts), Some("xfs"));
    }
}
