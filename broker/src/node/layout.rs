//! Which CPU each core runs on.

use std::cmp::Reverse;

use crate::{
    config::{Config, cpu_list},
    platform::{CoreSpec, HostCpus},
};

/// With fewer CPUs than this, the controller shares one with a core.
const MIN_CPUS_FOR_OWN_CONTROLLER: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub cores: Vec<CoreSpec>,
    pub controller: CoreSpec,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{key} names CPU {cpu}, but this process may only use {allowed}; \
     change {key}, or widen the process's affinity or cpuset"
)]
pub(crate) struct LayoutError {
    key: String,
    cpu: usize,
    allowed: String,
}

impl Layout {
    pub(crate) fn plan(config: &Config, host: &HostCpus) -> Result<Self, LayoutError> {
        let (listed, controller_cpu) = (config.core_cpus.as_ref(), config.core_controller_cpu);
        check_allowed("core.cpus", listed.map_or(&[], Vec::as_slice), host)?;
        check_allowed("core.controller.cpu", controller_cpu.as_slice(), host)?;

        let usable = host.allowed.len().min(host.quota.unwrap_or(usize::MAX));
        let has_room = usable >= MIN_CPUS_FOR_OWN_CONTROLLER;
        let default_count = listed.map_or(usable - usize::from(has_room), Vec::len);
        let count = config.core_count.unwrap_or(default_count).max(1);
        let chosen: Vec<_> = (0..count).map(|index| config.core(index).cpu).collect();
        for (index, cpu) in chosen.iter().enumerate() {
            check_allowed(&config.core_key(index, "cpu"), cpu.as_slice(), host)?;
        }

        // Two busy cores on one CPU cost more than a core beside the mostly idle controller.
        let reserved = controller_cpu.filter(|_| has_room && count < host.allowed.len());
        let ranked = ranked_cpus(host, chosen.iter().flatten().copied().collect());
        let unreserved = ranked.iter().map(|(_, cpu)| *cpu).filter(|cpu| Some(*cpu) != reserved);
        let mut in_turn = unreserved.cycle();
        let cores = chosen.iter().enumerate().map(|(index, chosen)| {
            let cpu = chosen.or(listed.map(|cpus| cpus[index % cpus.len()]));
            CoreSpec { name: format!("core-{index}"), cpu: cpu.or_else(|| in_turn.next()) }
        });
        let cores: Vec<_> = cores.collect();

        // The last of the best, since interrupts tend to go to the first.
        let unused = ranked.iter().filter(|(_, cpu)| cores.iter().all(|it| it.cpu != Some(*cpu)));
        let own = unused.rev().min_by_key(|(rank, _)| *rank).or(ranked.last());
        let cpu = controller_cpu
            .or(own.filter(|_| has_room).map(|(_, cpu)| *cpu))
            .or(cores.last().and_then(|core| core.cpu));
        Ok(Self { cores, controller: CoreSpec { name: "controller".to_owned(), cpu } })
    }
}

/// Whether a core has asked for the CPU, how many of its siblings go first, and its NUMA node.
type Rank = (bool, usize, Reverse<usize>, usize);

/// The best first. A physical core gets a second hyperthread only once all have one, and a NUMA
/// node is filled before the next, starting with the largest: messages between nodes cost more.
fn ranked_cpus(host: &HostCpus, chosen: Vec<usize>) -> Vec<(Rank, usize)> {
    let places: Vec<_> = host.allowed.iter().map(|&cpu| (cpu, host.place(cpu))).collect();
    let turn = |cpu: usize| (!chosen.contains(&cpu), cpu);
    let ranked = places.iter().map(|&(cpu, place)| {
        let siblings = places.iter().filter(|(_, it)| it.first_sibling == place.first_sibling);
        let ahead = siblings.filter(|(sibling, _)| turn(*sibling) < turn(cpu)).count();
        let node_size = places.iter().filter(|(_, it)| it.numa_node == place.numa_node).count();
        ((chosen.contains(&cpu), ahead, Reverse(node_size), place.numa_node), cpu)
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort();
    ranked
}

fn check_allowed(key: &str, cpus: &[usize], host: &HostCpus) -> Result<(), LayoutError> {
    match cpus.iter().find(|cpu| !host.allowed.contains(cpu)) {
        Some(&cpu) => {
            Err(LayoutError { key: key.into(), cpu, allowed: cpu_list::format(&host.allowed) })
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::CpuPlace;

    fn host(cpus: usize, quota: Option<usize>) -> HostCpus {
        HostCpus { allowed: (0..cpus).collect(), quota, ..HostCpus::default() }
    }

    /// Neighbours are hyperthreads of one physical core, and the NUMA nodes take turns at those.
    fn two_sockets(allowed: std::ops::Range<usize>) -> HostCpus {
        let place = |cpu| (cpu, CpuPlace { numa_node: cpu / 2 % 2, first_sibling: cpu / 2 * 2 });
        let places = allowed.clone().map(place).collect();
        HostCpus { allowed: allowed.collect(), quota: None, places }
    }

    /// The cores' CPUs and the controller's.
    fn plan(settings: &str, host: HostCpus) -> (Vec<usize>, usize) {
        let layout = Layout::plan(&Config::from_text(settings).unwrap(), &host).unwrap();
        let cores = layout.cores.iter().map(|core| core.cpu.unwrap());
        (cores.collect(), layout.controller.cpu.unwrap())
    }

    #[test]
    fn the_controller_has_its_own_cpu_from_four_up() {
        assert_eq!(plan("", host(1, None)), (vec![0], 0));
        assert_eq!(plan("", host(3, None)), (vec![0, 1, 2], 2));
        assert_eq!(plan("", host(4, None)), (vec![0, 1, 2], 3));
    }

    #[test]
    fn affinity_and_the_cgroup_limit_bound_the_default_count() {
        assert_eq!(plan("", HostCpus { allowed: vec![4, 9], ..host(0, Some(8)) }), (vec![4, 9], 9));
        assert_eq!(plan("", host(16, Some(2))), (vec![0, 1], 1));
        assert_eq!(plan("", host(16, Some(4))), (vec![0, 1, 2], 15));
    }

    #[test]
    fn cores_may_outnumber_cpus_and_use_every_cpu_before_doubling_up() {
        assert_eq!(plan("core.count=4", host(2, None)), (vec![0, 1, 0, 1], 1));
        assert_eq!(plan("core.count=4", host(4, None)), (vec![0, 1, 2, 3], 3));
    }

    #[test]
    fn listed_cpus_are_used_in_turn_and_the_controller_avoids_them_if_it_can() {
        assert_eq!(plan("core.cpus=7,2-3", host(8, None)), (vec![7, 2, 3], 6));
        assert_eq!(plan("core.cpus=0-3", host(4, None)), (vec![0, 1, 2, 3], 3));
        assert_eq!(plan("core.cpus=0\ncore.count=2", host(2, None)), (vec![0, 0], 0));
    }

    #[test]
    fn cores_avoid_a_chosen_controller_cpu_from_four_up() {
        assert_eq!(plan("core.controller.cpu=0", host(4, None)), (vec![1, 2, 3], 0));
        assert_eq!(plan("core.controller.cpu=0", host(2, None)), (vec![0, 1], 0));
    }

    #[test]
    fn cores_fill_one_numa_node_first_and_share_a_physical_core_last() {
        assert_eq!(plan("core.count=2", two_sockets(0..12)), (vec![0, 4], 8));
        assert_eq!(plan("", two_sockets(0..8)), (vec![0, 4, 2, 6, 1, 5, 3], 7));
        assert_eq!(plan("core.count=1", two_sockets(2..8)), (vec![2], 6));
    }

    #[test]
    fn the_other_cores_avoid_a_cpu_that_one_has_chosen_and_its_sibling() {
        assert_eq!(plan("core.2.cpu=0", host(4, None)), (vec![1, 2, 0], 3));
        assert_eq!(plan("core.count=3\ncore.1.cpu=1", two_sockets(0..8)), (vec![4, 1, 2], 6));
        assert_eq!(plan("core.cpus=0-2\ncore.1.cpu=3", host(4, None)), (vec![0, 3, 2], 1));
        assert_eq!(plan("core.cpu=1", host(2, None)), (vec![1, 1], 1));
    }

    #[test]
    fn a_cpu_that_is_not_allowed_is_refused_by_name() {
        for key in ["core.cpus", "core.controller.cpu", "core.cpu", "core.1.cpu"] {
            let config = Config::from_text(&format!("{key}=4")).unwrap();
            let error = Layout::plan(&config, &host(4, None)).unwrap_err().to_string();
            assert!(error.contains(&format!("{key} names CPU 4")), "{error}");
            assert!(error.contains("only use 0-3"), "{error}");
        }
    }
}
