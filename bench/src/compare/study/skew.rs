//! Starts a round with all partitions on one of two cores, and sees how busy each core ends up.

use std::fs;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use corelane_protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};

use crate::cluster::Cluster;
use crate::figures::{Figures, Metric};
use crate::measure::{Run, Subject};

const BROKER_RESOURCE: i8 = 4;
const CORES: [(&str, Metric); 2] =
    [("core-0", Metric::FirstCoreBusyPercent), ("core-1", Metric::SecondCoreBusyPercent)];

/// A reservation gathers the partitions, and ends as the load begins.
pub fn round(
    title: &str,
    rate: Option<u32>,
    subject: &Subject,
    run: &mut Run<'_>,
) -> Result<Figures> {
    reserve_first_core(subject, "bench-.*")?;
    subject.processes.wait_until_quiet(Duration::from_secs(5))?;
    let (length, mut watcher) = (run.plan().round_time, None);
    let pid = *subject.processes.0.first().context("the broker's process is not known")?;
    let mut figures = run.round_with(title, rate, || {
        reserve_first_core(subject, "")?;
        watcher = Some(watch_second_half(pid, length));
        Ok(())
    })?;
    let watcher = watcher.context("the round has not begun")?;
    figures.extend(watcher.join().map_err(|_| anyhow!("a thread has panicked"))??);
    Ok(figures)
}

fn reserve_first_core(subject: &Subject, pattern: &str) -> Result<()> {
    let (name, value) = ("core.0.topics".into(), Some(pattern.into()));
    let resources = vec![AlterConfigsResource {
        resource_type: BROKER_RESOURCE,
        resource_name: "".into(),
        configs: vec![AlterableConfig { name, value, ..Default::default() }],
    }];
    let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
    for result in Cluster::new(&subject.bootstrap).ask_any(0..=1, &request)?.responses {
        ensure!(result.error_code.is_ok(), "cannot reserve a core: {}", result.error_code);
    }
    Ok(())
}

/// The first half is the balancer's time to act.
fn watch_second_half(pid: u32, length: Duration) -> JoinHandle<Result<Figures>> {
    thread::spawn(move || {
        thread::sleep(length / 2);
        let (began, before) = (Instant::now(), CORES.map(|(name, _)| cpu_time(pid, name)));
        thread::sleep(length / 2);
        let each = CORES.into_iter().zip(before).map(|((name, metric), before)| {
            let used = cpu_time(pid, name)? - before?;
            Ok((metric, 100.0 * used.div_duration_f64(began.elapsed())))
        });
        each.collect()
    })
}

fn cpu_time(pid: u32, thread_name: &str) -> Result<Duration> {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten().map(|it| it.path());
    let thread = threads
        .find(|it| fs::read_to_string(it.join("comm")).is_ok_and(|it| it.trim() == thread_name))
        .with_context(|| format!("the broker has no thread {thread_name}"))?;
    let statistics = fs::read_to_string(thread.join("schedstat"))?;
    Ok(Duration::from_nanos(statistics.split(' ').next().unwrap_or_default().parse()?))
}
