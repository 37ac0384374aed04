//! The node as a whole, and what the kernel says about its process.

#![expect(clippy::disallowed_methods, reason = "it runs on a helper thread, and decides nothing")]

use std::fs;

use rustix::{
    param::page_size,
    time::{ClockId, clock_gettime},
};

use crate::{
    config::Role,
    metrics::{sample::NodeSample, text::Text},
};

pub(super) fn write(text: &mut Text, node: &NodeSample) {
    let has = |role| node.config.process_roles.contains(&role);
    let roles = match (has(Role::Broker), has(Role::Controller)) {
        (true, true) => "broker,controller",
        (true, false) => "broker",
        (false, _) => "controller",
    };
    let cluster = node.image.as_ref().map(|image| image.cluster_id().to_string());
    text.gauge("node_info", "Which node this is.").add(
        &[
            ("node", &node.config.node_id),
            ("cluster_id", &cluster.unwrap_or_default()),
            ("roles", &roles),
            ("version", &env!("CARGO_PKG_VERSION")),
            ("engine", &node.engine),
        ],
        1,
    );
    text.gauge("node_ready", "Whether the node is ready to serve.").set(u8::from(node.is_ready));

    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    text.counter("process_cpu_seconds_total", "CPU time of all threads.")
        .set(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9);
    text.gauge("process_start_time_seconds", "When the node started, since the Unix epoch.")
        .set(node.started_ms as f64 / 1e3);
    text.gauge("process_max_fds", "The limit on open files.").set(node.open_file_limit);
    if let Ok(files) = fs::read_dir("/proc/self/fd") {
        text.gauge("process_open_fds", "Open files and sockets.").set(files.count());
    }
    let sizes = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    if let Some(pages) = sizes.split(' ').nth(1).and_then(|pages| pages.parse::<usize>().ok()) {
        text.gauge("process_resident_memory_bytes", "Resident memory.").set(pages * page_size());
    }
}
