//! What two pages of metrics say about the time between them. Rates are for one second.

use std::time::Duration;

use super::page::{Page, label};

/// More than any screen shows.
const MAX_ROWS: usize = 200;

const TROUBLES: [(&str, &str); 5] = [
    ("cluster_leaderless_partitions", "without a leader"),
    ("under_min_isr_partitions", "under min ISR"),
    ("under_replicated_partitions", "under-replicated"),
    ("offline_replicas", "offline"),
    ("unwritable_replicas", "unwritable"),
];

pub(super) struct Summary {
    pub node: String,
    pub roles: String,
    pub is_ready: bool,
    pub controller: Option<f64>,
    pub memory_bytes: f64,
    pub bytes_in: f64,
    pub bytes_out: f64,
    pub troubles: Vec<String>,
    pub cores: Vec<Core>,
    /// The hottest first, as with the others.
    pub partitions: Vec<Partition>,
    pub apis: Vec<Api>,
    pub lags: Vec<Lag>,
}

pub(super) struct Core {
    pub name: String,
    pub busy_share: f64,
    pub stalls: f64,
    /// The controller core has none of the rest.
    pub hop_share: Option<f64>,
    pub queue: Option<f64>,
    pub memory_bytes: Option<f64>,
    pub partitions: Option<f64>,
    pub connections: Option<f64>,
}

pub(super) struct Partition {
    pub name: String,
    pub core: String,
    pub role: String,
    pub records_in: f64,
    pub bytes_in: f64,
    pub bytes_out: f64,
    pub size_bytes: f64,
}

pub(super) struct Api {
    pub name: String,
    pub rate: f64,
    /// The median, the 99th percentile and the longest, in seconds.
    pub latencies: [Option<f64>; 3],
}

pub(super) struct Lag {
    pub group: String,
    pub topic: String,
    pub records: f64,
    pub change: f64,
}

struct Span<'a> {
    before: &'a Page,
    now: &'a Page,
    seconds: f64,
}

impl Summary {
    pub fn of(before: &Page, now: &Page, between: Duration) -> Self {
        let span = Span { before, now, seconds: between.as_secs_f64() };
        let value = |name| now.get(name, "").unwrap_or_default();
        let total = |name| now.series(name).fold(0.0, |sum, (it, _)| sum + span.rate(name, it));
        let info = now.series("node_info").next().unwrap_or_default().0;
        let troubles = TROUBLES.iter().filter(|(name, _)| value(name) > 0.0);
        let stuck = now.series("core_up").filter(|(_, is_up)| *is_up == 0.0);
        Self {
            node: label(info, "node"),
            roles: label(info, "roles"),
            is_ready: value("node_ready") > 0.0,
            controller: now.get("quorum_active_controller", "").filter(|id| *id >= 0.0),
            memory_bytes: value("process_resident_memory_bytes"),
            bytes_in: total("topic_bytes_in_total"),
            bytes_out: total("topic_bytes_out_total"),
            troubles: (stuck.map(|(core, _)| format!("core {} is stuck", label(core, "core"))))
                .chain(troubles.map(|(name, what)| format!("{} {what}", value(name))))
                .collect(),
            cores: span.cores(),
            partitions: highest(span.partitions(), |it| it.bytes_in + it.bytes_out),
            apis: highest(span.apis(), |it| it.rate),
            lags: highest(span.lags(), |it| it.records),
        }
    }
}

fn highest<T>(rows: impl Iterator<Item = T>, weight: fn(&T) -> f64) -> Vec<T> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    rows.truncate(MAX_ROWS);
    rows
}

impl Span<'_> {
    fn change(&self, name: &str, labels: &str) -> f64 {
        let both = self.now.get(name, labels).zip(self.before.get(name, labels));
        both.map_or(0.0, |(now, before)| (now - before) / self.seconds)
    }

    /// A counter falls when the node restarts.
    fn rate(&self, name: &str, labels: &str) -> f64 {
        self.change(name, labels).max(0.0)
    }

    fn cores(&self) -> Vec<Core> {
        let cores = self.now.series("core_busy_seconds_total").map(|(core, _)| {
            let routed = self.rate("core_routed_requests_total", core);
            Core {
                name: label(core, "core"),
                busy_share: self.rate("core_busy_seconds_total", core).min(1.0),
                stalls: self.now.get("core_stalls_total", core).unwrap_or_default(),
                hop_share: (routed > 0.0)
                    .then(|| self.rate("core_hopped_requests_total", core) / routed),
                queue: self.now.get("core_queue_depth", core),
                memory_bytes: self.now.get("core_memory_used_bytes", core),
                partitions: self.now.get("core_partitions", core),
                connections: self.now.get("core_connections", core),
            }
        });
        let mut cores: Vec<_> = cores.collect();
        cores.sort_by_key(|core| core.name.parse().unwrap_or(usize::MAX));
        cores
    }

    fn partitions(&self) -> impl Iterator<Item = Partition> {
        self.now.series("partition_info").map(|(info, _)| {
            let (topic, index) = (label(info, "topic"), label(info, "partition"));
            let labels = format!(r#"topic="{topic}",partition="{index}""#);
            Partition {
                name: format!("{topic}-{index}"),
                core: label(info, "core"),
                role: label(info, "role"),
                records_in: self.rate("partition_records_in_total", &labels),
                bytes_in: self.rate("partition_bytes_in_total", &labels),
                bytes_out: self.rate("partition_bytes_out_total", &labels),
                size_bytes: self.now.get("partition_size_bytes", &labels).unwrap_or_default(),
            }
        })
    }

    fn apis(&self) -> impl Iterator<Item = Api> {
        let apis = self.now.series("request_duration_seconds_count").map(|(api, _)| Api {
            name: label(api, "api"),
            rate: self.rate("request_duration_seconds_count", api),
            latencies: ["50", "99", "100"].map(|percentile| {
                let labels = format!(r#"{api},percentile="{percentile}""#);
                self.now.get("request_recent_duration_seconds", &labels)
            }),
        });
        apis.filter(|api| api.latencies[0].is_some())
    }

    fn lags(&self) -> impl Iterator<Item = Lag> {
        self.now.series("group_lag_records").map(|(labels, records)| Lag {
            group: label(labels, "group"),
            topic: label(labels, "topic"),
            change: self.change("group_lag_records", labels),
            records,
        })
    }
}
