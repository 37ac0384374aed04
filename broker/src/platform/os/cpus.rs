//! Which CPUs the process may use, and holding a thread to some of them.

use std::{collections::BTreeMap, io, path::Path};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostCpus {
    /// The CPUs in the affinity mask, in rising order.
    pub allowed: Vec<usize>,
    /// The tightest cgroup limit on CPU time, in CPUs, rounded up.
    pub quota: Option<usize>,
    /// For the CPUs of which the kernel tells.
    pub places: BTreeMap<usize, CpuPlace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuPlace {
    pub numa_node: usize,
    /// The lowest of the CPUs that are hyperthreads of the same physical core.
    pub first_sibling: usize,
}

impl HostCpus {
    pub fn place(&self, cpu: usize) -> CpuPlace {
        self.places.get(&cpu).copied().unwrap_or(CpuPlace { numa_node: 0, first_sibling: cpu })
    }
}

/// Call it before `run_main_core`, which narrows the calling thread's affinity.
pub fn available_cpus() -> HostCpus {
    let quota = cgroup_quota(|path| std::fs::read_to_string(path).ok());
    let (allowed, cpus) = (allowed(), Path::new("/sys/devices/system/cpu"));
    let places = allowed.iter().filter_map(|&cpu| Some((cpu, read_place(cpus, cpu)?))).collect();
    HostCpus { allowed, quota, places }
}

fn read_place(cpus: &Path, cpu: usize) -> Option<CpuPlace> {
    let dir = cpus.join(format!("cpu{cpu}"));
    let siblings = std::fs::read_to_string(dir.join("topology/thread_siblings_list")).ok()?;
    let numa_node = std::fs::read_dir(dir)
        .ok()?
        .find_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok());
    let first_sibling = siblings.trim().split([',', '-']).next()?.parse().ok()?;
    Some(CpuPlace { numa_node: numa_node.unwrap_or(0), first_sibling })
}

pub(super) fn allowed() -> Vec<usize> {
    match sched_getaffinity(None) {
        Ok(set) => (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect(),
        Err(_) => (0..std::thread::available_parallelism().map_or(1, usize::from)).collect(),
    }
}

pub(super) fn hold_thread_to(cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| set.set(cpu));
    Ok(sched_setaffinity(None, &set)?)
}

/// Looks at the process's group and all above it. In a container the path may name groups that
/// are not mounted; the walk then ends at the mount's root, which is the container's own group.
fn cgroup_quota(read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let v2 = |group: &Path| {
        let text = read(&Path::new("/sys/fs/cgroup").join(group).join("cpu.max"))?;
        let (quota, period) = text.split_once(' ')?;
        whole_cpus(quota, period)
    };
    let v1 = |group: &Path| {
        ["/sys/fs/cgroup/cpu", "/sys/fs/cgroup/cpu,cpuacct"].iter().find_map(|mount| {
            let file = |name| read(&Path::new(mount).join(group).join(name));
            whole_cpus(&file("cpu.cfs_quota_us")?, &file("cpu.cfs_period_us")?)
        })
    };
    let memberships = read(Path::new("/proc/self/cgroup"))?;
    let quotas = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        match controllers {
            "" => groups.filter_map(v2).min(),
            _ if controllers.split(',').any(|name| name == "cpu") => groups.filter_map(v1).min(),
            _ => None,
        }
    });
    quotas.min()
}

/// "No limit" is spelt `max` or `-1`, and neither parses.
fn whole_cpus(quota_us: &str, period_us: &str) -> Option<usize> {
    let quota_us: usize = quota_us.trim().parse().ok()?;
    let period_us: usize = period_us.trim().parse().ok().filter(|&period| period > 0)?;
    Some(quota_us.div_ceil(period_us).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota_given(files: &[(&str, &str)]) -> Option<usize> {
        cgroup_quota(|path| {
            files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn a_cpus_node_and_siblings_are_read_as_the_kernel_shows_them() {
        let cpus = tempfile::tempdir().unwrap();
        for (cpu, siblings) in [("cpu9", "1,9\n"), ("cpu3", "2-3\n")] {
            let topology = cpus.path().join(cpu).join("topology");
            std::fs::create_dir_all(&topology).unwrap();
            std::fs::write(topology.join("thread_siblings_list"), siblings).unwrap();
        }
        std::fs::create_dir(cpus.path().join("cpu9/node1")).unwrap();

        assert_eq!(read_place(cpus.path(), 9), Some(CpuPlace { numa_node: 1, first_sibling: 1 }));
        assert_eq!(read_place(cpus.path(), 3), Some(CpuPlace { numa_node: 0, first_sibling: 2 }));
        assert_eq!(read_place(cpus.path(), 4), None);
    }

    #[test]
    fn the_tightest_v2_limit_above_the_process_counts_and_is_rounded_up() {
        let files = [
            ("/proc/self/cgroup", "0::/pod/app/main\n"),
            ("/sys/fs/cgroup/pod/app/main/cpu.max", "max 100000\n"),
            ("/sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"),
            ("/sys/fs/cgroup/pod/cpu.max", "250000 100000\n"),
        ];

        assert_eq!(quota_given(&files), Some(3));
        assert_eq!(quota_given(&files[..2]), None);
    }

    #[test]
    fn a_v1_container_finds_its_limit_at_the_root_of_the_mount() {
        let with_quota = |quota| {
            quota_given(&[
                ("/proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n"),
                ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota),
                ("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
            ])
        };

        assert_eq!(with_quota("50000\n"), Some(1));
        assert_eq!(with_quota("-1\n"), None);
    }
}
