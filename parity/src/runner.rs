//! Takes Corelane through the steps that Kafka took, and keeps what differs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::compare::Comparer;
use crate::coverage::Coverage;
use crate::known::{Known, Verdict};
use crate::reference::Reference;
use crate::run::{Origin, Run, Turn};
use crate::script::{Action, Sending};
use crate::side::Side;
use crate::wire::errors;

#[derive(Default)]
pub struct Tally {
    pub runs: usize,
    pub runs_cut_short: usize,
    pub requests: usize,
    /// By case and step: each unlisted difference or failure, with the versions that it came in.
    pub findings: BTreeMap<(String, String), BTreeMap<String, BTreeSet<i16>>>,
}

pub struct Runner<'a> {
    pub kafka: Reference<'a>,
    pub corelane: Side<'a>,
    pub coverage: Coverage,
    pub known: Known,
    pub tally: Tally,
    pub is_verbose: bool,
}

impl Runner<'_> {
    pub fn run(&mut self, run: &Run) -> Result<()> {
        self.tally.runs += 1;
        let expected = match self.kafka.replies(run)? {
            Ok(expected) => expected,
            Err(error) => {
                self.note(run, &run.variant, None, format!("Kafka failed: {error:#}"));
                return Ok(());
            }
        };
        self.corelane.begin_run(run);
        let mut comparer = Comparer::default();
        for (turn, expected) in run.turns.iter().zip(expected) {
            let goes_on = self.take(run, turn, expected, &mut comparer).unwrap_or_else(|error| {
                self.note(run, &turn.step.text, Some(turn.version), format!("{error:#}"));
                false
            });
            if !goes_on {
                self.tally.runs_cut_short += 1;
                break;
            }
        }
        Ok(())
    }

    /// Says whether to go on. A random run ends once the two may hold different states.
    fn take(
        &mut self,
        run: &Run,
        turn: &Turn,
        kafka: Option<Value>,
        comparer: &mut Comparer,
    ) -> Result<bool> {
        let Turn { step, api, version, origin } = turn;
        if let Action::Send(request) = &step.action {
            comparer.note_request("", &request.body);
            self.tally.requests += 1;
        }
        let corelane = self.corelane.perform(step, *version).context("Corelane failed")?;
        if self.is_verbose {
            println!("{} (version {version}): {}", run.case, step.text);
            for (label, reply) in [("Kafka   ", &kafka), ("Corelane", &corelane)] {
                println!("    {label} {}", reply.as_ref().unwrap_or(&Value::Null));
            }
        }
        let (Some(kafka), Some(corelane)) = (kafka, corelane) else { return Ok(true) };
        let refusals = errors(&kafka);
        ensure!(step.may_fail || refusals.is_empty(), "Kafka answered {}", refusals.join(", "));
        if *origin == Origin::Written {
            self.coverage.note(api, *version, &kafka);
        }
        // The rest of its reply depends on the moment at which the condition came to hold.
        if matches!(&step.action, Action::Send(it) if matches!(it.sending, Sending::Until { .. })) {
            return Ok(true);
        }
        let place = format!("{} {}> {api}@{version}", run.case, step.connection);
        let mut are_in_step = true;
        for difference in comparer.compare([&kafka, &corelane]) {
            let verdict = self.known.judge(&format!("{place} {difference}"));
            are_in_step &= verdict == Verdict::Listed;
            if verdict == Verdict::Unlisted {
                self.note(run, &step.text, Some(*version), difference.to_string());
            }
        }
        Ok(are_in_step || *origin != Origin::Random)
    }

    fn note(&mut self, run: &Run, step: &str, version: Option<i16>, line: String) {
        if self.is_verbose {
            println!("    Unlisted {line}");
        }
        let of_step = self.tally.findings.entry((run.case.clone(), step.to_owned())).or_default();
        of_step.entry(line).or_default().extend(version);
    }
}
