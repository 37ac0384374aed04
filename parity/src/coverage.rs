//! Which versions Corelane serves, and whether each has been tried both ways.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::wire::{Schemas, errors};

/// Produce is advertised from version 0, which old librdkafka looks for, but not served.
const FIRST_PRODUCE_VERSION: i16 = 3;

pub type Served = BTreeMap<String, RangeInclusive<i16>>;

pub struct Coverage {
    pub served: Served,
    /// With whether Kafka accepted the request.
    seen: BTreeSet<(String, i16, bool)>,
}

impl Coverage {
    pub fn from_api_versions(schemas: &Schemas, reply: &Value) -> Result<Self> {
        let api = |item: &Value| {
            let name = schemas.name_of(item["api_key"].as_i64()?)?;
            let (first, last) = (item["min_version"].as_i64()?, item["max_version"].as_i64()?);
            let first = if name == "Produce" { FIRST_PRODUCE_VERSION } else { first as i16 };
            Some((name.to_owned(), first..=last as i16))
        };
        let served = reply["api_keys"].as_array().and_then(|it| it.iter().map(api).collect());
        let served = served.with_context(|| format!("cannot read the APIs from {reply}"))?;
        Ok(Self { served, seen: BTreeSet::new() })
    }

    pub fn note(&mut self, api: &str, version: i16, kafkas_reply: &Value) {
        self.seen.insert((api.to_owned(), version, errors(kafkas_reply).is_empty()));
    }

    pub fn versions(&self) -> Vec<(String, i16)> {
        let each = |(api, versions): (&String, &RangeInclusive<i16>)| {
            versions.clone().map(|version| (api.clone(), version)).collect::<Vec<_>>()
        };
        self.served.iter().flat_map(each).collect()
    }

    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        for (api, version) in self.versions() {
            for (is_valid, word) in [(true, "valid"), (false, "invalid")] {
                if !self.seen.contains(&(api.clone(), version, is_valid)) {
                    gaps.push(format!("{api}@{version} has no {word} request"));
                }
            }
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_version_needs_a_request_that_kafka_takes_and_one_that_it_refuses() {
        let served = [("Heartbeat".to_owned(), 0..=1)].into();
        let mut coverage = Coverage { served, seen: BTreeSet::new() };
        coverage.note("Heartbeat", 0, &json!({"error_code": "NONE"}));
        coverage.note("Heartbeat", 0, &json!("closed"));
        coverage.note("Heartbeat", 1, &json!({"groups": [{"error_code": "UNKNOWN_MEMBER_ID"}]}));
        assert_eq!(coverage.gaps(), ["Heartbeat@1 has no valid request"]);
    }
}
