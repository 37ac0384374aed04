//! Turns a round's tally into its figures.

use std::time::Duration;

use hdrhistogram::Histogram;

use super::{GIB, MIB};
use crate::figures::{Figures, Metric};
use crate::load::{Tally, Traffic};

pub(super) fn figures(
    traffic: &Traffic,
    elapsed: Duration,
    broker_cpu: Option<Duration>,
    load_cpu: Duration,
) -> Figures {
    let (seconds, requests) = (elapsed.as_secs_f64(), traffic.requests as f64);
    let mut figures = Figures::from([
        (Metric::MibPerS, traffic.bytes as f64 / MIB / seconds),
        (Metric::RecordsPerS, traffic.records as f64 / seconds),
        (Metric::RequestsPerS, requests / seconds),
        (Metric::LoadCpuUsPerRequest, load_cpu.as_secs_f64() * 1e6 / requests),
    ]);
    if let Some(cpu) = broker_cpu.map(|cpu| cpu.as_secs_f64()) {
        figures.insert(Metric::BrokerCpuSPerGib, cpu * GIB as f64 / traffic.bytes as f64);
        figures.insert(Metric::BrokerCpuUsPerRequest, cpu * 1e6 / requests);
    }
    let metrics = [Metric::ReplyP50Ms, Metric::ReplyP99Ms, Metric::ReplyP999Ms];
    figures.extend(metrics.into_iter().zip(percentiles_ms(&traffic.latency_ns)));
    figures
}

pub(super) fn paced_and_live_figures(tally: &Tally, is_paced: bool) -> Figures {
    let mut figures = Figures::new();
    if is_paced {
        let [_, p99, p999] = percentiles_ms(&tally.send_delay_ns);
        figures.extend([(Metric::SendDelayP99Ms, p99), (Metric::SendDelayP999Ms, p999)]);
    }
    if !tally.end_to_end_ns.is_empty() {
        let metrics = [Metric::EndToEndP50Ms, Metric::EndToEndP99Ms, Metric::EndToEndP999Ms];
        figures.extend(metrics.into_iter().zip(percentiles_ms(&tally.end_to_end_ns)));
    }
    figures
}

pub fn percentiles_ms(latency_ns: &Histogram<u64>) -> [f64; 3] {
    [0.5, 0.99, 0.999].map(|quantile| latency_ns.value_at_quantile(quantile) as f64 / 1e6)
}
