//! Each core.

use super::Column;
use crate::{
    metrics::{
        sample::{CoreSample, NodeSample},
        text::Text,
    },
    platform::CoreLoad,
};

/// The controller core has these too.
const LOAD: [Column<CoreLoad>; 7] = [
    ("core_busy_seconds_total", "Time spent working.", |it| it.busy.as_secs_f64()),
    ("core_spin_seconds_total", "Time spent polling for work.", |it| it.spinning.as_secs_f64()),
    ("core_background_seconds_total", "Busy time that went to background work.", |it| {
        it.background.as_secs_f64()
    }),
    ("core_turns_total", "Turns of the core's loop.", |it| it.turns as f64),
    ("core_stalls_total", "Turns that took so long that they were logged.", |it| it.stalls as f64),
    ("core_longest_stall_seconds", "The longest stall so far.", |it| {
        it.longest_stall.as_secs_f64()
    }),
    ("core_tasks", "Tasks, whether they wait or not.", |it| it.tasks as f64),
];

const WORK: [Column<CoreSample>; 10] = [
    ("core_queue_depth", "Tasks that can run, and jobs from other cores that wait.", |it| {
        (it.stats.load.runnable + it.stats.queued_jobs) as f64
    }),
    ("core_memory_used_bytes", "Memory held for requests.", |it| it.stats.memory_used_bytes as f64),
    ("core_memory_limit_bytes", "The budget for requests.", |it| {
        it.stats.memory_limit_bytes as f64
    }),
    ("core_reply_bytes", "Memory held for large replies that clients have yet to read.", |it| {
        it.stats.reply_bytes as f64
    }),
    ("core_partitions", "Replicas that the core owns.", |it| it.stats.partitions as f64),
    ("core_connections", "Connections of clients and leaders.", |it| it.connections as f64),
    ("core_routed_requests_total", "Requests that concern partitions.", |it| {
        it.stats.routed_requests as f64
    }),
    ("core_hopped_requests_total", "Those of them that needed another core.", |it| {
        it.stats.hopped_requests as f64
    }),
    ("core_uncleanable_partitions", "Partitions whose last compaction failed.", |it| {
        it.stats.uncleanable_partitions as f64
    }),
    ("core_partitions_moved_in_total", "Partitions taken over from other cores.", |it| {
        it.stats.partitions_moved_in as f64
    }),
];

pub(super) fn write(text: &mut Text, node: &NodeSample) {
    let mut up = text.gauge("core_up", "Whether the core answered this scrape.");
    for (core, sample) in node.cores.iter().enumerate() {
        up.add(&[("core", &core)], u8::from(sample.is_some()));
    }
    for (name, help, value) in LOAD {
        let mut family = text.metric(name, help);
        node.cores().for_each(|(core, it)| family.add(&[("core", &core)], value(&it.stats.load)));
        family.add(&[("core", &"controller")], value(&node.controller_load));
    }
    for (name, help, value) in WORK {
        let mut family = text.metric(name, help);
        node.cores().for_each(|(core, it)| family.add(&[("core", &core)], value(it)));
    }
}
