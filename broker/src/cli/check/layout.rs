//! Shows where the cores would run, and judges that.

use std::collections::BTreeSet;

use super::finding::{Finding, size};
use crate::{
    config::{Config, cpu_list},
    node::layout::Layout,
    platform::{CoreSpec, HostCpus},
};

const HEADINGS: [&str; 9] =
    ["core", "CPU", "NUMA", "siblings", "memory", "spin", "ring", "background", "topics"];

pub(super) fn table(config: &Config, layout: &Layout, host: &HostCpus) -> String {
    let whereabouts = |core: &CoreSpec| {
        let Some(cpu) = core.cpu else { return vec![core.name.clone(), "any".to_owned()] };
        let place = host.place(cpu);
        let others = host.allowed.iter().copied().filter(|other| *other != cpu);
        let siblings: Vec<_> = others.filter(|other| host.place(*other) == place).collect();
        let siblings = if siblings.is_empty() { "-".into() } else { cpu_list::format(&siblings) };
        vec![core.name.clone(), cpu.to_string(), place.numa_node.to_string(), siblings]
    };
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    for (index, core) in layout.cores.iter().enumerate() {
        let tuning = config.core(index);
        let settings = vec![
            size(tuning.memory_bytes as u64),
            format!("{} us", tuning.spin.as_micros()),
            tuning.ring_entries.to_string(),
            tuning.background_share.to_string(),
            tuning.topics.unwrap_or("-".to_owned()),
        ];
        rows.push([whereabouts(core), settings].concat());
    }
    rows.push(whereabouts(&layout.controller));
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    });
    lines.collect()
}

pub(super) fn findings(config: &Config, layout: &Layout, host: &HostCpus) -> Vec<Finding> {
    let cores = layout.cores.len();
    if cores == 0 {
        return Vec::new();
    }
    let idle = config.idle_core_settings(cores).into_iter();
    let mut findings: Vec<_> = idle.map(|warning| Finding::warning(warning, "")).collect();
    let cpus: BTreeSet<_> = layout.cores.iter().map(|core| core.cpu).collect();
    if cpus.len() < cores {
        findings.push(Finding::warning(
            format!("{cores} cores take turns on fewer CPUs, which adds latency"),
            "lower core.count, or give each core its own CPU with core.cpus or core.<n>.cpu",
        ));
    }
    if let Some(quota) = host.quota.filter(|quota| *quota < cpus.len()) {
        findings.push(Finding::warning(
            format!("the cgroup allows the time of {quota} CPUs, so {cores} busy cores get paused"),
            format!("set core.count={quota}, or raise the limit"),
        ));
    }
    let mut spinning = (0..cores).filter(|index| !config.core(*index).spin.is_zero());
    let has_company = |index: &usize| {
        layout.cores.iter().filter(|core| core.cpu == layout.cores[*index].cpu).count() > 1
    };
    if let Some(index) = spinning.find(has_company) {
        findings.push(Finding::warning(
            format!("core-{index} spins on a CPU that another core needs"),
            format!("set {}=0, or give it its own CPU", config.core_key(index, "spin.us")),
        ));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(settings: &str, quota: Option<usize>) -> String {
        let host = HostCpus { allowed: vec![0, 1], quota, ..HostCpus::default() };
        let config = Config::from_text(settings).unwrap();
        let layout = Layout::plan(&config, &host).unwrap();
        findings(&config, &layout, &host).iter().map(Finding::to_string).collect()
    }

    #[test]
    fn cores_that_would_get_in_each_others_way_are_pointed_out() {
        assert_eq!(report("core.spin.us=100", None), "");
        assert_eq!(report("", Some(1)), "");
        assert!(report("core.count=2", Some(1)).contains("fix: set core.count=1"));
        assert!(report("core.count=3", None).contains("fix: lower core.count"));
        assert!(report("core.count=3\ncore.2.spin.us=9", None).contains("set core.2.spin.us=0"));
        assert!(!report("core.count=3\ncore.1.spin.us=9", None).contains("spins"));
    }
}
