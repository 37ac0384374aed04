//! What the nodes hold at one moment.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use corelane_bench::cluster::Connection;
use corelane_protocol::messages::describe_producers::{DescribeProducersRequest, TopicRequest};
use corelane_protocol::messages::list_groups::ListGroupsRequest;
use corelane_protocol::messages::list_transactions::ListTransactionsRequest;

use super::churn::{LASTING_TOPIC, PARTITIONS};
use crate::nodes::Node;

pub struct Gauge {
    pub name: &'static str,
    /// A rise of this much means nothing.
    pub noise: u64,
    read: fn(&Node) -> Result<u64>,
}

pub const GAUGES: [Gauge; 12] = [
    Gauge { name: "Resident KiB", noise: 0, read: |node| status(node, "VmRSS:") },
    Gauge { name: "Open files", noise: 20, read: open_files },
    Gauge { name: "Threads", noise: 6, read: |node| status(node, "Threads:") },
    Gauge { name: "Files on disk", noise: 30, read: |node| Ok(stored(node, "")?.files) },
    Gauge { name: "Disk KiB", noise: 512, read: |node| Ok(stored(node, "")?.kib) },
    Gauge {
        name: "Metadata log KiB",
        noise: 32,
        read: |node| Ok(stored(node, "corelane-metadata")?.kib),
    },
    Gauge {
        name: "Journals KiB",
        // Six cores each take minutes to fill a file of 256 KiB. This is half their joint swing.
        noise: 768,
        read: |node| Ok(stored(node, "corelane-journal")?.kib),
    },
    Gauge {
        name: "__consumer_offsets KiB",
        noise: 128,
        read: |node| Ok(stored(node, "__consumer_offsets")?.kib),
    },
    Gauge {
        name: "__transaction_state KiB",
        noise: 128,
        read: |node| Ok(stored(node, "__transaction_state")?.kib),
    },
    Gauge { name: "Groups", noise: 30, read: groups },
    Gauge { name: "Transactional ids", noise: 30, read: transactional_ids },
    Gauge { name: "Producers in partitions", noise: 100, read: producers },
];

/// Each gauge's sum over the nodes.
pub type Sample = [u64; GAUGES.len()];

pub fn sample(nodes: &[Node]) -> Result<Sample> {
    let mut sample = Sample::default();
    for (sum, gauge) in sample.iter_mut().zip(&GAUGES) {
        *sum = nodes.iter().map(gauge.read).sum::<Result<_>>().context(gauge.name)?;
    }
    Ok(sample)
}

fn proc_path(node: &Node, name: &str) -> Result<String> {
    Ok(format!("/proc/{}/{name}", node.pid().context("the node is down")?))
}

fn status(node: &Node, field: &str) -> Result<u64> {
    let status = fs::read_to_string(proc_path(node, "status")?)?;
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(value.context("the node has ended")?.trim_end_matches("kB").trim().parse()?)
}

fn open_files(node: &Node) -> Result<u64> {
    Ok(fs::read_dir(proc_path(node, "fd")?)?.count() as u64)
}

#[derive(Default)]
struct Stored {
    files: u64,
    kib: u64,
}

impl Stored {
    /// What goes away meanwhile does not count.
    fn add(&mut self, path: &Path) {
        let Ok(found) = path.symlink_metadata() else { return };
        self.files += 1;
        self.kib += found.blocks() / 2;
        if found.is_dir() {
            fs::read_dir(path).into_iter().flatten().flatten().for_each(|it| self.add(&it.path()));
        }
    }
}

/// All in the log folder whose name has `prefix`, but for the reserve, which would hide a rise.
fn stored(node: &Node, prefix: &str) -> Result<Stored> {
    let mut stored = Stored::default();
    for entry in fs::read_dir(node.data_dir())?.flatten() {
        let name = entry.file_name();
        if name.to_string_lossy().starts_with(prefix) && name != "corelane.reserve" {
            stored.add(&entry.path());
        }
    }
    Ok(stored)
}

fn groups(node: &Node) -> Result<u64> {
    let reply = Connection::open(&node.place.address)?.ask(0..=5, &ListGroupsRequest::default())?;
    Ok(reply.groups.len() as u64)
}

fn transactional_ids(node: &Node) -> Result<u64> {
    let request = ListTransactionsRequest::default();
    let reply = Connection::open(&node.place.address)?.ask(0..=1, &request)?;
    Ok(reply.transaction_states.len() as u64)
}

fn producers(node: &Node) -> Result<u64> {
    let partition_indexes = (0..PARTITIONS as i32).collect();
    let topics = vec![TopicRequest { name: LASTING_TOPIC.into(), partition_indexes }];
    let request = DescribeProducersRequest { topics };
    let reply = Connection::open(&node.place.address)?.ask(0..=0, &request)?;
    let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
    Ok(partitions.map(|partition| partition.active_producers.len() as u64).sum())
}
