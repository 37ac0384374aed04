//! One pass over some steps, with the version of each request settled.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::coverage::Served;
use crate::mask::RUN_MARK;
use crate::script::{Action, Step};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Only these count as coverage, since the others have something for every API.
    Written,
    Generated,
    Random,
}

pub struct Run {
    pub case: String,
    /// Tells it from the other runs of its case.
    pub variant: String,
    pub turns: Vec<Turn>,
}

pub struct Turn {
    pub step: Step,
    /// Of the request that the step sends, or whose reply it reads.
    pub api: String,
    pub version: i16,
    pub origin: Origin,
}

impl Run {
    /// The same whenever it runs, since a name decides which coordinator it belongs to.
    pub fn prefix(&self) -> String {
        let hash = crc32c::crc32c(format!("{} {}", self.case, self.variant).as_bytes());
        let digit = |place: u32| char::from_digit(hash / 36_u32.pow(place) % 36, 36);
        format!("{RUN_MARK}{}-", (0..5).filter_map(digit).collect::<String>())
    }

    /// Requests of the subject's API go in its version, first from a user without rights.
    /// Others go in their newest.
    pub fn plan(
        case: &str,
        steps: &[Step],
        subject: Option<(&str, i16)>,
        origin: Origin,
        served: &Served,
    ) -> Result<Self> {
        let (mut turns, mut last_sent) = (Vec::new(), BTreeMap::new());
        for step in steps {
            let mut is_subject = false;
            if let Action::Send(request) = &step.action {
                let under_test = subject.filter(|it| it.0 == request.api).map(|it| it.1);
                let newest = served.get(&request.api).map(|it| *it.end());
                let version = request.version.or(under_test).or(newest);
                let version = version.with_context(|| format!("{} is not served", request.api))?;
                last_sent.insert(&step.connection, (request.api.clone(), version));
                is_subject = under_test.is_some() && request.version.is_none();
            }
            let (api, version) = last_sent.get(&step.connection).cloned().unwrap_or_default();
            if let Some(step) = step.without_rights().filter(|_| is_subject) {
                turns.push(Turn { step, api: api.clone(), version, origin: Origin::Generated });
            }
            turns.push(Turn { step: step.clone(), api, version, origin });
        }
        let variant = subject.map_or(String::new(), |(api, version)| format!("{api}@{version}"));
        Ok(Self { case: case.to_owned(), variant, turns })
    }
}
