//! Which CPU each core runs on.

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
    key: &'static str,
    cpu: usize,
    allowed: String,
}

impl Layout {
    pub(crate) fn plan(config: &Config, host: &HostCpus) -> Result<Self, LayoutError> {
        check_allowed("core.cpus", config.core_cpus.as_deref().unwrap_or_default(), host)?;
        check_allowed("core.controller.cpu", config.core_controller_cpu.as_slice(), host)?;

        let usable = host.allowed.len().min(host.quota.unwrap_or(usize::MAX));
        let has_room = usable >= MIN_CPUS_FOR_OWN_CONTROLLER;
        let listed = config.core_cpus.as_ref();
        let last_unlisted =
            || host.allowed.iter().copied().rfind(|cpu| listed.is_none_or(|l| !l.contains(cpu)));
        let controller_cpu = config.core_controller_cpu.or(last_unlisted().filter(|_| has_room));

        // Two busy cores on one CPU cost more than a core beside the mostly idle controller.
        let cores_need_every_cpu = config.core_count >= Some(host.allowed.len());
        let reserved = controller_cpu.filter(|_| has_room && !cores_need_every_cpu);
        let unreserved = host.allowed.iter().copied().filter(|cpu| Some(*cpu) != reserved);
        let cpus = listed.cloned().unwrap_or_else(|| unreserved.collect());
        let default_count = listed.map_or(usable - usize::from(has_room), Vec::len);

        let mut cpus_in_turn = cpus.into_iter().cycle();
        let cores: Vec<_> = (0..config.core_count.unwrap_or(default_count).max(1))
            .map(|index| CoreSpec { name: format!("core-{index}"), cpu: cpus_in_turn.next() })
            .collect();
        let cpu = controller_cpu.or(cores.last().and_then(|core| core.cpu));
        Ok(Self { cores, controller: CoreSpec { name: "controller".to_owned(), cpu } })
    }
}

fn check_allowed(key: &'static str, cpus: &[usize], host: &HostCpus) -> Result<(), LayoutError> {
    match cpus.iter().find(|cpu| !host.allowed.contains(cpu)) {
        Some(&cpu) => Err(LayoutError { key, cpu, allowed: cpu_list::format(&host.allowed) }),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(cpus: usize, quota: Option<usize>) -> HostCpus {
        HostCpus { allowed: (0..cpus).collect(), quota }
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
        assert_eq!(plan("", HostCpus { allowed: vec![4, 9], quota: Some(8) }), (vec![4, 9], 9));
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
    fn a_cpu_that_is_not_allowed_is_refused_by_name() {
        for key in ["core.cpus", "core.controller.cpu"] {
            let config = Config::from_text(&format!("{key}=4")).unwrap();
            let error = Layout::plan(&config, &host(4, None)).unwrap_err().to_string();
            assert!(error.contains(&format!("{key} names CPU 4")), "{error}");
            assert!(error.contains("only use 0-3"), "{error}");
        }
    }
}
