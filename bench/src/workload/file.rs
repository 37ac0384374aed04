//! Reads the YAML of a workload or a suite.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_norway::{Mapping, Value};

use super::overrides::Rate;
use super::{Workload, open_messaging};

/// Kept with a workload's results, but not for a file to set.
const DERIVED_FIELDS: [&str; 2] = ["peak_share", "notes"];

#[derive(Debug)]
pub enum Document {
    Workload(Box<Workload>),
    /// Names and paths of workloads and of other suites.
    Suite(Vec<String>),
}

/// A workload that does not name itself is called `name`.
pub fn parse(name: &str, text: &str) -> Result<Document> {
    let Value::Mapping(fields) = serde_norway::from_str(text).context("it is not YAML")? else {
        bail!("expected lines like `partitions: 16`, or for a suite `workloads: [tiny, 16k]`");
    };
    if fields.contains_key("workloads") {
        return suite(&fields).map(Document::Suite);
    }
    let workload = match open_messaging::recognises(&fields) {
        true => open_messaging::translate(name, &fields)?,
        false => workload(name, fields)?,
    };
    workload.validate().map_err(|error| anyhow!(flags_as_fields(&error.to_string())))?;
    Ok(Document::Workload(Box::new(workload)))
}

fn suite(fields: &Mapping) -> Result<Vec<String>> {
    for key in fields.keys() {
        ensure_known(key, &["description", "workloads"])?;
    }
    let entries = fields["workloads"].as_sequence().filter(|entries| !entries.is_empty());
    let entries = entries.and_then(|entries| entries.iter().map(text_of).collect());
    entries.context("field `workloads`: expected a list of names and paths, like [tiny, own.yaml]")
}

fn workload(name: &str, mut fields: Mapping) -> Result<Workload> {
    let template = serde_norway::to_value(Workload::default())?;
    let known = template.as_mapping().into_iter().flat_map(Mapping::keys).filter_map(Value::as_str);
    let known: Vec<_> = known.filter(|field| !DERIVED_FIELDS.contains(field)).collect();
    let rate = fields.remove("rate").map(|rate| text_of(&rate).unwrap_or_default().parse::<Rate>());
    let rate = rate.transpose().map_err(|error| anyhow!("field `rate`: {error}"))?;
    for (key, value) in &mut fields {
        let field = ensure_known(key, &known)?;
        match (field, &mut *value) {
            ("name" | "acks", value) => quote(value),
            ("topic_settings", Value::Mapping(settings)) => settings.values_mut().for_each(quote),
            _ => {}
        }
        // One at a time, since the error for a whole mapping does not say which field is wrong.
        let alone = Mapping::from_iter([(key.clone(), value.clone())]);
        serde_norway::from_value::<Workload>(alone.into()).map_err(|error| {
            let wording = error.to_string().replace("usize", "a whole number");
            let wording = wording.replace("u64", "a whole number").replace("f64", "a number");
            anyhow!("field `{field}`: {}", wording.replace("variant", "choice"))
        })?;
    }
    let mut workload: Workload = serde_norway::from_value(fields.into())?;
    rate.unwrap_or(Rate::FlatOut).apply_to(&mut workload);
    if workload.name.is_empty() {
        workload.name = name.to_owned();
    }
    for (field, figures) in [("targets", &workload.targets), ("limits", &workload.limits)] {
        let are_positive = figures.values().all(|&value| value > 0.0 && value.is_finite());
        ensure!(are_positive, "field `{field}`: each must be a number above 0");
    }
    Ok(workload)
}

fn ensure_known<'a>(key: &Value, known: &[&'a str]) -> Result<&'a str> {
    let key = text_of(key).unwrap_or_default();
    known
        .iter()
        .copied()
        .find(|&field| field == key)
        .ok_or_else(|| anyhow!("unknown field `{key}`; {}", advice(&key, known, "the fields are")))
}

/// What to write in place of `wrong`: the choice that is nearly the same, or else all of them.
pub fn advice(wrong: &str, choices: &[&str], introduction: &str) -> String {
    let likeness = |choice: &&str| strsim::normalized_damerau_levenshtein(wrong, choice);
    let nearest = choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest.filter(|nearest| likeness(nearest) >= 0.6) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("{introduction} {}", choices.join(", ")),
    }
}

/// A scalar as it was written, whichever type YAML took it for.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn quote(value: &mut Value) {
    if let Some(text) = text_of(value) {
        *value = text.into();
    }
}

/// Turns `--in-flight` into `in_flight`.
fn flags_as_fields(complaint: &str) -> String {
    let complaint = complaint.replace("--topic-setting", "--topic-settings");
    let word = |word: &str| word.strip_prefix("--").map_or(word.into(), |it| it.replace('-', "_"));
    complaint.split(' ').map(word).collect::<Vec<String>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::{Figures, Metric};
    use crate::workload::Acks;

    #[test]
    fn a_file_gives_its_fields_and_takes_its_name_from_the_path() {
        let text = "partitions: 3\nacks: 1\nrate: 25%\n\
                    topic_settings: {flush.messages: 1}\ntargets: {reply_p99_ms: 2.5}";
        let Ok(Document::Workload(workload)) = parse("mine", text) else { panic!("refused") };
        let expected = Workload {
            name: "mine".into(),
            partitions: 3,
            acks: Acks::Leader,
            peak_share: Some(0.25),
            topic_settings: [("flush.messages".into(), "1".into())].into(),
            targets: Figures::from([(Metric::ReplyP99Ms, 2.5)]),
            ..Workload::default()
        };
        assert_eq!(*workload, expected);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_field_and_the_fix() {
        for (text, expected) in [
            ("", "expected lines like `partitions: 16`"),
            ("a: [", "it is not YAML"),
            ("partitons: 3", "unknown field `partitons`; did you mean `partitions`?"),
            ("peak_share: 9", "unknown field `peak_share`; the fields are name, "),
            ("partitions: many", "`partitions`: invalid type: string \"many\", expected a whole"),
            ("partitions: 0", "partitions must be at least 1"),
            ("compression: lzo", "`compression`: unknown choice `lzo`, expected one of `none`"),
            ("rate: 200%", "field `rate`: expected requests a second"),
            ("batches_per_request: 2", "lower batches_per_request to 1 or raise partitions"),
            ("targets: {speed: 2}", "field `targets`: unknown choice `speed`, expected one of"),
            ("limits: {reply_p99_ms: 0}", "field `limits`: each must be a number above 0"),
            ("kind: commits\nin_flight: 2", "takes only group, connections, partitions"),
            ("workloads: tiny", "field `workloads`: expected a list"),
            ("workloads: [tiny]\nrounds: 3", "unknown field `rounds`"),
        ] {
            let error = format!("{:#}", parse("bad", text).unwrap_err());
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
