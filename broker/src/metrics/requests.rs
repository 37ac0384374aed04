//! How long one core's requests took, and which errors they met.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use corelane_protocol::{ApiKey, ErrorCode};
use hdrhistogram::Histogram;

/// In microseconds, to within a sixteenth. That takes 3.5 KiB.
pub(super) type Latencies = Histogram<u64>;

const LONGEST_MICROS: u64 = 1 << 30;
/// Above Kafka's keys, and below those that nodes use among themselves.
const KEYS: usize = 128;

#[derive(Default)]
pub(crate) struct RequestStats(RefCell<RequestCounts>);

#[derive(Clone, Default)]
pub(super) struct RequestCounts {
    /// By key, once there has been a request.
    by_api: Vec<Option<Box<ApiCounts>>>,
    /// The codes are the broker's own, so there are few.
    pub errors: BTreeMap<(ApiKey, ErrorCode), u64>,
}

#[derive(Clone)]
pub(super) struct ApiCounts {
    pub latencies: Latencies,
    pub total: Duration,
}

impl Default for ApiCounts {
    fn default() -> Self {
        let latencies = Latencies::new_with_max(LONGEST_MICROS, 1).expect("the bounds are valid");
        Self { latencies, total: Duration::ZERO }
    }
}

impl RequestStats {
    pub(crate) fn record(&self, api: ApiKey, took: Duration) {
        if let Some(counts) = self.0.borrow_mut().of(api) {
            counts.latencies.saturating_record(took.as_micros() as u64);
            counts.total += took;
        }
    }

    /// For one partition of a request.
    pub(crate) fn count_error(&self, api: ApiKey, code: ErrorCode) {
        *self.0.borrow_mut().errors.entry((api, code)).or_default() += 1;
    }

    pub(super) fn copy(&self) -> RequestCounts {
        self.0.borrow().clone()
    }
}

impl RequestCounts {
    pub fn of(&mut self, api: ApiKey) -> Option<&mut ApiCounts> {
        let key = usize::try_from(api.0).ok().filter(|key| *key < KEYS)?;
        if key >= self.by_api.len() {
            self.by_api.resize(key + 1, None);
        }
        Some(self.by_api[key].get_or_insert_default())
    }

    pub fn get(&self, api: ApiKey) -> Option<&ApiCounts> {
        self.by_api.get(api.0 as usize)?.as_deref()
    }

    pub fn apis(&self) -> impl Iterator<Item = (ApiKey, &ApiCounts)> {
        (0..).zip(&self.by_api).filter_map(|(key, counts)| Some((ApiKey(key), counts.as_deref()?)))
    }

    pub fn add(&mut self, other: &Self) {
        for (api, counts) in other.apis() {
            let sum = self.of(api).expect("the other has this key");
            sum.latencies.add(&counts.latencies).expect("all have the same bounds");
            sum.total += counts.total;
        }
        for (error, count) in &other.errors {
            *self.errors.entry(*error).or_default() += count;
        }
    }
}
