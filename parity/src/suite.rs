//! What is run, and in which order.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cluster::Cluster;
use crate::coverage::Served;
use crate::known::matches;
use crate::random;
use crate::run::{Origin, Run};
use crate::runner::Runner;
use crate::script::{self, Action, Case, Macros, Step, Variables, parse_steps};
use crate::side::Side;
use crate::wire::Schemas;

pub struct Suite {
    macros: Macros,
    /// The first of all. It makes what the others share.
    set_up: Case,
    cases: Vec<Case>,
}

impl Suite {
    pub fn load(dir: &Path, schemas: &Schemas) -> Result<Self> {
        let (macros, mut cases) = script::load(dir)?;
        ensure!(!cases.is_empty(), "{} holds no case", dir.display());
        cases.iter().try_for_each(|case| check(case, schemas))?;
        Ok(Self { macros, set_up: cases.remove(0), cases })
    }

    pub fn set_up<'a>(&self, cluster: Cluster<'a>, served: &Served) -> Result<Side<'a>> {
        let Case { name, steps, .. } = &self.set_up;
        let mut side = Side::new(cluster);
        side.play(&Run::plan(name, steps, None, Origin::Generated, served)?)?;
        Ok(side)
    }

    /// Returns how many were chosen.
    pub fn run_cases(&self, runner: &mut Runner, only: &[String]) -> Result<usize> {
        let is_chosen = |name: &str| only.is_empty() || only.iter().any(|it| matches(it, name));
        let mut count = 0;
        for name in ["defaults", "cut", "unserved"].into_iter().filter(|name| is_chosen(name)) {
            count += 1;
            for (api, versions) in runner.coverage.served.clone() {
                let (first, last) = versions.clone().into_inner();
                let (text, versions) = match name {
                    // From version 4 on, Kafka never answers one that names no transaction.
                    "defaults" if api == "AddPartitionsToTxn" => {
                        (format!("? {api} {{transactions: [{{}}]}}"), versions.collect())
                    }
                    "defaults" => (format!("? {api} {{}}"), versions.collect()),
                    "cut" => (format!("? cut {api} {{}}"), versions.collect()),
                    _ => (format!("? {api} {{}}"), vec![first - 1, last + 1]),
                };
                let steps = &parse_steps(&text, &self.macros)?;
                for version in versions {
                    let subject = Some((api.as_str(), version));
                    run(runner, name, steps, subject, Origin::Generated)?;
                }
            }
        }
        for case in self.cases.iter().filter(|case| is_chosen(&case.name)) {
            count += 1;
            run_case(runner, case)?;
        }
        ensure!(count > 0, "no case is called {}", only.join(" or "));
        Ok(count)
    }

    pub fn run_random(&self, runner: &mut Runner, seed: u64, length: usize) -> Result<()> {
        let text = random::sequence(seed, length, &runner.coverage.served);
        let steps = parse_steps(&text, &self.macros)?;
        run(runner, &format!("seed-{seed}"), &steps, None, Origin::Random)
    }
}

fn run_case(runner: &mut Runner, Case { name, subjects, steps }: &Case) -> Result<()> {
    if subjects.is_empty() {
        return run(runner, name, steps, None, Origin::Written);
    }
    for (api, version) in runner.coverage.versions() {
        if subjects.iter().any(|it| it.0 == api && it.1.contains(&version)) {
            run(runner, name, steps, Some((&api, version)), Origin::Written)?;
        }
    }
    Ok(())
}

fn run(
    runner: &mut Runner,
    case: &str,
    steps: &[Step],
    subject: Option<(&str, i16)>,
    origin: Origin,
) -> Result<()> {
    runner.run(&Run::plan(case, steps, subject, origin, &runner.coverage.served)?)
}

/// Finds slips of the pen before any broker is started.
fn check(case: &Case, schemas: &Schemas) -> Result<()> {
    let mut variables = Variables::new(String::new(), String::new(), 0);
    for (api, _) in &case.subjects {
        let sends = |action: &Action| matches!(action, Action::Send(it) if it.api == *api);
        ensure!(case.steps.iter().any(|it| sends(&it.action)), "{} sends no {api}", case.name);
    }
    for step in &case.steps {
        if let Action::Send(request) = &step.action {
            let encode = |version: i16| {
                let body = variables.fill(&request.body)?.unwrap_or_default();
                schemas.encode_request(&request.api, version, 0, &body).map(drop)
            };
            // Between them, these two have nearly every field.
            let encoded = [0, i16::MAX].into_iter().try_for_each(encode);
            encoded.with_context(|| format!("in the case {}: {}", case.name, step.text))?;
        }
        step.captures
            .iter()
            .try_for_each(|(name, source)| variables.capture(name, source, None))?;
    }
    Ok(())
}
