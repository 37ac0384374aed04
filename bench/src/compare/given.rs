//! Measures clusters that are already running, and are given by address.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::budget::Budget;
use crate::cli::{Common, Turns};
use crate::contest::{self, Entrant, WarmUp};
use crate::measure::{self, Subject};
use crate::results::{Conditions, Results, Role, System};
use crate::usage::Processes;
use crate::workload::Workload;
use crate::{progress, tls};

const ROLES: [Role; 2] = [Role::Subject, Role::Baseline];

pub fn subject(label: String, bootstrap: Vec<String>, pids: Vec<u32>) -> Subject {
    Subject { label, bootstrap, processes: Processes(pids), data_dirs: Vec::new() }
}

/// From the values of `--cluster` and `--pid`.
pub fn pair(clusters: &[(String, String)], pids: &[(String, String)]) -> Result<Vec<Subject>> {
    ensure!(
        matches!(clusters, [(first, _), (second, _)] if first != second),
        "give --cluster twice, with two labels; `run` measures a single cluster"
    );
    let given = |(label, addresses): &(String, String)| {
        subject(label.clone(), addresses.split(',').map(str::to_owned).collect(), Vec::new())
    };
    let mut subjects: Vec<_> = clusters.iter().map(given).collect();
    for (label, list) in pids {
        let subject = subjects.iter_mut().find(|subject| subject.label == *label);
        let subject =
            subject.with_context(|| format!("--pid names {label}, but no --cluster does"))?;
        for pid in list.split(',') {
            let pid = pid.parse().ok().filter(|&pid| pid > 0);
            subject
                .processes
                .0
                .push(pid.with_context(|| format!("--pid: {list} is no list of ids"))?);
        }
    }
    Ok(subjects)
}

/// The second of `subjects`, if there is one, is the baseline.
pub fn run(
    subjects: &[Subject],
    workloads: Vec<Workload>,
    warm_up: WarmUp,
    tls_ca: Option<&Path>,
    (common, turns): (&Common, &Turns),
) -> Result<()> {
    if let Some(path) = tls_ca {
        let trusted = std::fs::read(path).map_err(Into::into).and_then(|pem| tls::trust(&pem));
        trusted.with_context(|| format!("cannot use {}", path.display()))?;
    }
    subjects.iter().try_for_each(|subject| subject.processes.cpu().map(drop))?;
    let workloads = runnable(workloads, subjects)?;
    let system = |subject: &Subject| System { label: subject.label.clone(), version: None };
    let systems = ROLES.into_iter().zip(subjects.iter().map(system)).collect();
    let conditions = Conditions::here(common.plan(), systems, None);
    let mut recorder = turns.recorder(Results::new(conditions), common)?;
    let mut budget = Budget::new(turns.time_limit, &workloads);
    let ending = workloads.iter().try_for_each(|workload| {
        let rules = turns.rules(common, budget.next_allowance());
        let entrants = ROLES.into_iter().zip(subjects).map(|(role, subject)| Entrant {
            role,
            session: measure::open(subject, workload, turns.plan(common, workload)),
            label: subject.label.clone(),
            processes: subject.processes.clone(),
            warm_up: common.warm_up_or(warm_up),
            is_ours: false,
        });
        recorder.add(contest::hold(workload, entrants.collect(), rules))
    });
    recorder.finish(ending)
}

fn runnable(mut workloads: Vec<Workload>, subjects: &[Subject]) -> Result<Vec<Workload>> {
    let mut addresses = subjects.iter().flat_map(|subject| &subject.bootstrap);
    let is_encrypted = addresses.all(|address| address.starts_with(tls::SCHEME));
    workloads.retain(|Workload { name, tls, kind, backlog_mib, .. }| {
        let obstacle = if kind.kills_a_node() {
            "kills a broker, so `compare` must start the clusters itself"
        } else if *backlog_mib > 0 {
            "drops files from the page cache, so `compare` must start the clusters itself"
        } else if *tls && !is_encrypted {
            "needs addresses that start with tls://"
        } else {
            return true;
        };
        progress::note(format_args!("Leaving out {name}, which {obstacle}"));
        false
    });
    ensure!(!workloads.is_empty(), "no workload is left to run");
    Ok(workloads)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::key_value;

    fn pair_of(clusters: &str, pids: &str) -> Result<Vec<Subject>> {
        let [clusters, pids] = [clusters, pids].map(|text| {
            text.split_whitespace().map(|it| key_value(it).unwrap()).collect::<Vec<_>>()
        });
        pair(&clusters, &pids)
    }

    #[test]
    fn processes_go_to_the_cluster_of_their_label() {
        let subjects = pair_of("new=a:1,b:2 old=c:3", "old=7,8").unwrap();
        assert_eq!(subjects[0].bootstrap, ["a:1", "b:2"]);
        assert_eq!(
            (&subjects[0].processes.0[..], &subjects[1].processes.0[..]),
            (&[][..], &[7, 8][..])
        );
    }

    #[test]
    fn anything_but_two_labels_and_their_ids_is_refused() {
        for (clusters, pids, expected) in [
            ("new=a:1", "", "give --cluster twice"),
            ("new=a:1 new=b:2", "", "with two labels"),
            ("new=a:1 old=b:2", "odd=7", "--pid names odd"),
            ("new=a:1 old=b:2", "old=0", "0 is no list of ids"),
        ] {
            let error = pair_of(clusters, pids).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
