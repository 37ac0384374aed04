//! Translates a workload file of the OpenMessaging Benchmark.

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_norway::Mapping;

use super::Workload;
use super::file::text_of;
use crate::check::Stamp;

/// There, batching is up to the client. Here a request holds what a producer makes in 1 ms.
const REQUESTS_A_SECOND_EACH: usize = 1000;
/// Leaves room for the records' own headers under a broker's default limit for a batch.
const MAX_REQUEST_BYTES: usize = 512 << 10;
const FLAT_OUT_REQUEST_BYTES: usize = 128 << 10;
const IN_FLIGHT: usize = 5;

pub fn recognises(fields: &Mapping) -> bool {
    ["partitionsPerTopic", "messageSize", "producerRate"]
        .iter()
        .any(|&key| fields.contains_key(key))
}

/// The fields that are not yet translated.
struct Fields(Mapping);

impl Fields {
    fn take<T: DeserializeOwned>(&mut self, key: &str, expected: &str) -> Result<Option<T>> {
        let value = self.0.shift_remove(key).filter(|value| !value.is_null());
        let value = value.map(serde_norway::from_value).transpose().ok();
        value.with_context(|| format!("field `{key}`: expected {expected}"))
    }

    fn count(&mut self, key: &str) -> Result<usize> {
        Ok(self.take::<u32>(key, "a whole number")?.unwrap_or(0) as usize)
    }

    fn at_least(&mut self, least: usize, key: &str) -> Result<usize> {
        let count = self.count(key)?;
        ensure!(count >= least, "field `{key}`: set it to {least} or more");
        Ok(count)
    }
}

/// Each field is honoured, refused, or named in the workload's notes.
pub fn translate(name: &str, fields: &Mapping) -> Result<Workload> {
    let mut fields = Fields(fields.clone());
    let mut notes = Vec::new();
    let title = fields.0.shift_remove("name").as_ref().and_then(text_of);
    let topics = fields.at_least(1, "topics")?;
    let partitions = topics.saturating_mul(fields.at_least(1, "partitionsPerTopic")?);
    let connections = topics.saturating_mul(fields.at_least(1, "producersPerTopic")?);
    if topics > 1 {
        notes.push(format!("`topics` is adapted: one topic has all {partitions} partitions"));
    }
    let record_bytes = fields.at_least(Stamp::LEN, "messageSize")?;

    let record_rate = fields.count("producerRate")?;
    let records = match record_rate {
        0 => FLAT_OUT_REQUEST_BYTES / record_bytes,
        rate => (rate / connections / REQUESTS_A_SECOND_EACH).min(MAX_REQUEST_BYTES / record_bytes),
    };
    let distributor = fields.take::<String>("keyDistributor", "a name")?;
    let batches_per_request = match distributor.as_deref() {
        None | Some("NO_KEY") => 1,
        Some("KEY_ROUND_ROBIN" | "RANDOM_NANO") => {
            notes.push(
                "`keyDistributor` is adapted: a request spreads over the partitions, without keys"
                    .into(),
            );
            records.clamp(1, partitions)
        }
        Some(other) => bail!(
            "field `keyDistributor`: `{other}` is unknown; use NO_KEY, KEY_ROUND_ROBIN or RANDOM_NANO"
        ),
    };
    let records_per_batch = (records / batches_per_request).max(1);
    let records = records_per_batch * batches_per_request;
    let rate = (record_rate > 0).then(|| (record_rate + records / 2) / records);
    notes.push(match rate {
        Some(rate) => {
            format!("`producerRate` is sent as {rate} requests a second, each of {records}")
        }
        None => format!("`producerRate` 0 is adapted: flat out, in requests of {records}"),
    });

    let groups = fields.count("subscriptionsPerTopic")?;
    let members = fields.count("consumerPerSubscription")?;
    if groups > 0 && members > 1 {
        notes.push("`consumerPerSubscription` is ignored: one reader takes all partitions".into());
    }
    let backlog_mib = fields.count("consumerBacklogSizeGB")? as u64 * 1024;

    notes.extend(fields.0.keys().map(|key| ignored(&text_of(key).unwrap_or_default())));
    Ok(Workload {
        name: name.to_owned(),
        description: format!("OpenMessaging: {}", title.as_deref().unwrap_or(name)),
        record_bytes,
        records_per_batch,
        batches_per_request,
        connections,
        in_flight: IN_FLIGHT,
        partitions,
        rate: rate.map(u32::try_from).transpose()?,
        groups: if members == 0 { 0 } else { groups },
        backlog_mib,
        notes,
        ..Workload::default()
    })
}

fn ignored(field: &str) -> String {
    let reason = match field {
        "testDurationMinutes" => "--rounds and --round-seconds set the length",
        "warmupDurationMinutes" => "--warm-up-rounds sets the warm-up",
        "payloadFile"
        | "useRandomizedPayloads"
        | "randomBytesRatio"
        | "randomizedPayloadPoolSize" => "values are generated, so as to be checked",
        "backlogDrainRatio" => "a backlog is drained to its end",
        _ => "this program has nothing like it",
    };
    format!("`{field}` is ignored: {reason}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "name: Orders\ntopics: 2\npartitionsPerTopic: 6\nmessageSize: 500\n\
        subscriptionsPerTopic: 3\nconsumerPerSubscription: 1\nproducersPerTopic: 2\n\
        producerRate: 80000\nconsumerBacklogSizeGB: 0\n";

    fn translated(text: &str) -> Result<Workload> {
        translate("orders", &serde_norway::from_str(text).unwrap())
    }

    #[test]
    fn the_rate_of_messages_and_the_totals_over_all_topics_are_kept() {
        let workload = translated(SAMPLE).unwrap();
        assert_eq!((workload.partitions, workload.connections, workload.groups), (12, 4, 3));
        assert_eq!((workload.rate, workload.records_per_batch), (Some(4000), 20));
        assert_eq!(workload.record_bytes, 500);
    }

    #[test]
    fn keys_spread_a_request_over_the_partitions_at_the_same_rate_of_messages() {
        let workload = translated(&format!("{SAMPLE}keyDistributor: RANDOM_NANO")).unwrap();
        assert_eq!((workload.batches_per_request, workload.records_per_batch), (12, 1));
        assert_eq!(workload.rate, Some(6667));
    }

    #[test]
    fn each_field_that_is_not_honoured_is_named() {
        let extra = ["payloadFile", "testDurationMinutes", "randomBytesRatio", "newFangled"];
        let text = SAMPLE.replace("Subscription: 1", "Subscription: 4")
            + &extra.map(|field| format!("{field}: 1\n")).concat();
        let notes = translated(&text).unwrap().notes.join("\n");
        for field in extra.iter().chain(&["consumerPerSubscription"]) {
            assert!(notes.contains(&format!("`{field}` is ignored")), "{field} in {notes}");
        }
        assert!(notes.contains("`topics` is adapted"), "{notes}");
    }

    #[test]
    fn what_cannot_be_run_is_refused_by_its_own_field_name() {
        for (good, bad, expected) in [
            ("messageSize: 500", "messageSize: 20", "`messageSize`: set it to 24 or more"),
            ("topics: 2", "", "`topics`: set it to 1 or more"),
            ("producerRate: 80000", "producerRate: -1", "`producerRate`: expected a whole number"),
            ("name: Orders", "keyDistributor: ZIPF", "`keyDistributor`: `ZIPF` is unknown"),
        ] {
            let error = translated(&SAMPLE.replace(good, bad)).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
