//! Fetches a node's page of metrics, and reads it.

use std::{collections::BTreeMap, time::Duration};

use crate::config::Address;

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_BYTES: u64 = 512 << 20;

/// For each metric without its prefix, the value under each list of labels as it was written.
pub(super) struct Page(BTreeMap<String, BTreeMap<String, f64>>);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot get metrics from {address}: {cause}; is that the admin.listener of a running node?"
)]
pub(super) struct FetchError {
    address: Address,
    cause: String,
}

impl Page {
    pub fn fetch(address: &Address) -> Result<Self, FetchError> {
        let failed = |cause| FetchError { address: address.clone(), cause };
        let request = ureq::get(format!("http://{address}/metrics?detail=partitions")).config();
        let request = request.proxy(None).max_redirects(0).timeout_global(Some(PATIENCE)).build();
        let text = request
            .call()
            .and_then(|mut reply| reply.body_mut().with_config().limit(MAX_BYTES).read_to_string());
        let page = Self::parse(&text.map_err(|error| failed(error.to_string()))?);
        match page.0.contains_key("node_info") {
            true => Ok(page),
            false => Err(failed("the answer is not Corelane's".to_owned())),
        }
    }

    pub fn parse(text: &str) -> Self {
        let mut metrics = BTreeMap::<_, BTreeMap<_, _>>::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let Some((series, value)) = line.rsplit_once(' ') else { continue };
            let Ok(value) = value.parse() else { continue };
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            let name = name.trim_start_matches("corelane_").to_owned();
            metrics.entry(name).or_default().insert(labels.trim_end_matches('}').to_owned(), value);
        }
        Self(metrics)
    }

    pub fn series(&self, name: &str) -> impl Iterator<Item = (&str, f64)> {
        self.0.get(name).into_iter().flatten().map(|(labels, value)| (labels.as_str(), *value))
    }

    pub fn get(&self, name: &str, labels: &str) -> Option<f64> {
        self.0.get(name)?.get(labels).copied()
    }
}

/// One label's value, made fit for a terminal. Empty if there is no such label.
pub(super) fn label(mut labels: &str, wanted: &str) -> String {
    while let Some((name, rest)) = labels.split_once("=\"") {
        let (mut letters, mut value) = (rest.chars(), String::new());
        while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
            let letter = match letter {
                '\\' => letters.next().map_or('\\', |next| if next == 'n' { '\n' } else { next }),
                plain => plain,
            };
            value.push(if letter.is_control() { '?' } else { letter });
        }
        if name.trim_start_matches(',') == wanted {
            return value;
        }
        labels = letters.as_str();
    }
    String::new()
}
