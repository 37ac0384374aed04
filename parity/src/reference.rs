//! Kafka's replies to a run: from a folder that kept them, or from Kafka, which starts when needed.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::Run;
use crate::side::Side;

pub struct Reference<'a> {
    start: Box<dyn Fn() -> Result<Side<'a>> + 'a>,
    kafka: Option<Side<'a>>,
    kept_in: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Transcript {
    script: Vec<String>,
    replies: Vec<Option<Value>>,
}

impl<'a> Reference<'a> {
    pub fn new(start: impl Fn() -> Result<Side<'a>> + 'a, kept_in: Option<PathBuf>) -> Self {
        Self { start: Box::new(start), kafka: None, kept_in }
    }

    /// One for each turn. The inner error is this run's alone.
    pub fn replies(&mut self, run: &Run) -> Result<Result<Vec<Option<Value>>>> {
        let script = run.turns.iter().map(|it| format!("{} {}", it.version, it.step.text));
        let script: Vec<_> = script.collect();
        let name = format!("{}.{}.json", run.case, run.variant);
        let file = self.kept_in.as_ref().map(|dir| dir.join(name));
        let read = |file| serde_json::from_slice::<Transcript>(&fs::read(file).ok()?).ok();
        if let Some(kept) = file.as_ref().and_then(read).filter(|kept| kept.script == script) {
            return Ok(Ok(kept.replies));
        }
        let kafka = match &mut self.kafka {
            Some(kafka) => kafka,
            none => none.insert((self.start)().context("cannot start Kafka")?),
        };
        let transcript = match kafka.play(run) {
            Ok(replies) => Transcript { script, replies },
            Err(error) => return Ok(Err(error)),
        };
        if let (Some(dir), Some(file)) = (&self.kept_in, file) {
            let text = serde_json::to_vec(&transcript)?;
            let written = fs::create_dir_all(dir).and_then(|()| fs::write(file, text));
            written.with_context(|| format!("cannot write to {}", dir.display()))?;
        }
        Ok(Ok(transcript.replies))
    }
}
