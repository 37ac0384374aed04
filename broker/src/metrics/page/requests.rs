//! Each API's latency and errors.

use std::ops::RangeInclusive;

use corelane_protocol::ApiKey;

use crate::metrics::{ledger::Ledger, text::Text};

/// Buckets end at these powers of two microseconds, where the histogram's own end too.
const BUCKET_POWERS: RangeInclusive<u32> = 5..=25;
const PERCENTILES: [f64; 4] = [50.0, 99.0, 99.9, 100.0];

/// As Kafka spells it: `ListOffsets`.
fn name_of(api: ApiKey) -> String {
    api.name().split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect()
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

pub(super) fn write(text: &mut Text, ledger: &Ledger) {
    let help = "From a request's last byte to its reply, with any wait for records or replicas.";
    let mut family = text.family("histogram", "request_duration_seconds", help);
    for (api, counts) in ledger.requests.apis() {
        let (api, count) = (name_of(api), counts.latencies.len());
        for end in BUCKET_POWERS.map(|power| 1 << power) {
            let below = counts.latencies.count_between(0, end - 1);
            family.add_part("_bucket", &[("api", &api), ("le", &seconds(end))], below);
        }
        family.add_part("_bucket", &[("api", &api), ("le", &"+Inf")], count);
        family.add_part("_sum", &[("api", &api)], counts.total.as_secs_f64());
        family.add_part("_count", &[("api", &api)], count);
    }

    let help = "Percentiles of the same, since a scrape that is at least ten seconds old.";
    let mut family = text.gauge("request_recent_duration_seconds", help);
    for (api, _) in ledger.requests.apis() {
        let Some(recent) = ledger.recent(api) else { continue };
        for percentile in PERCENTILES {
            let took = seconds(recent.value_at_percentile(percentile));
            family.add(&[("api", &name_of(api)), ("percentile", &percentile)], took);
        }
    }

    let help = "Partitions of a produce or fetch that were answered with an error.";
    let mut family = text.counter("request_errors_total", help);
    for ((api, code), count) in &ledger.requests.errors {
        family.add(&[("api", &name_of(*api)), ("error", &code.name())], count);
    }
}
