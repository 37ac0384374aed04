//! Offers a node ten times what it can take, in several ways, and watches its memory.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use corelane_protocol::messages::api_versions::ApiVersionsRequest;
use corelane_protocol::messages::metadata::MetadataRequest;

use super::crowd::{Counts, Crowd, Pace, Script, Until};
use super::finding::Finding;
use super::node::{Lab, MIB, NO_CHECKPOINTS, Node};
use super::topic::{FETCH_VERSION, Shape, Topic, encode};
use crate::cluster::Connection;
use crate::progress;

const OVERLOAD: f64 = 10.0;
const OVERLOAD_SECONDS: f64 = 3.0;
/// `core.memory.bytes`, half as much again for fetches and as much for replies, and three files
/// of `core.journal.bytes`, all at their defaults.
const BUDGET_MIB: f64 = 64.0 * 2.0 + 3.0 * 16.0;
/// What a connection may hold outside of those.
const CONNECTION_MIB: f64 = 80.0 / 1024.0;

#[derive(Clone, Copy)]
enum Asks {
    Produce,
    Fetch,
    Metadata,
}

struct Case {
    name: &'static str,
    asks: Asks,
    shape: Shape,
    partitions: usize,
    connections: usize,
    topic_settings: &'static [(&'static str, &'static str)],
    reads_replies: bool,
}

const MANY_CLIENTS: Case = Case {
    name: "2,000 producers",
    asks: Asks::Produce,
    shape: Shape::BATCH_16K,
    partitions: 16,
    connections: 2000,
    topic_settings: &[],
    reads_replies: true,
};
const DEAF: Case = Case {
    name: "unread acknowledgements",
    shape: Shape { batches: 100, ..Shape::TINY },
    partitions: 1000,
    connections: 500,
    reads_replies: false,
    ..MANY_CLIENTS
};
const CASES: [Case; 6] = [
    MANY_CLIENTS,
    Case {
        name: "8 MB requests",
        shape: Shape { batches: 8, records_per_batch: 1000, record_bytes: 1000 },
        connections: 100,
        ..MANY_CLIENTS
    },
    Case {
        name: "synced writes",
        connections: 500,
        topic_settings: &[("flush.messages", "1")],
        ..MANY_CLIENTS
    },
    DEAF,
    Case { name: "unread fetches", asks: Asks::Fetch, shape: Shape::KEYED, ..DEAF },
    Case { name: "unread metadata", asks: Asks::Metadata, connections: 2000, ..DEAF },
];

pub fn run(lab: &Lab<'_>) -> Result<Vec<Finding>> {
    let each = CASES.iter().map(|case| try_case(lab, case).context(case.name));
    Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn try_case(lab: &Lab<'_>, case: &Case) -> Result<Vec<Finding>> {
    let mut node = lab.start(&[NO_CHECKPOINTS])?;
    let partitions = lab.count(case.partitions);
    let topic = Topic::create(&node, "flooded", partitions, case.topic_settings)?;
    let mut topic = topic.with_shape(case.shape)?;
    let mut request = match case.asks {
        Asks::Produce => None,
        Asks::Fetch => {
            Some(encode(0, FETCH_VERSION, &topic.fetch_from((0..partitions).map(|it| (it, 0)))))
        }
        Asks::Metadata => {
            Topic::create(&node, "listed", lab.count(10_000), &[])?;
            Some(encode(0, 12, &MetadataRequest { topics: None, ..Default::default() }))
        }
    };
    let at_rest_mib = node.resident_mib()?;
    let once = Until::Requests(topic.frames().len());
    Crowd::connect(&node, 1)?.run(&mut topic, Pace::InFlight(1), once)?;
    node.await_folders(partitions)?;

    let flood = match &mut request {
        Some(request) => flood(lab, case, &node, request)?,
        None => flood(lab, case, &node, &mut topic)?,
    };
    let peak_mib = node.peak_mib()?;
    progress::note(format_args!("{}: {peak_mib:.0} MiB at the peak", case.name));
    node.kill()?;
    node.start_again()?;
    topic.read_back(&node)?;

    let budget_mib = at_rest_mib + BUDGET_MIB + CONNECTION_MIB * case.connections as f64;
    let finding = |what, value| Finding::new(format!("{}: {what}", case.name), value);
    let taken = 100.0 * flood.counts.begun as f64 / flood.counts.due as f64;
    Ok(vec![
        finding("offered, requests/s", flood.rate),
        finding("offered, MiB/s", flood.rate * flood.request_bytes as f64 / MIB),
        finding("taken by node and sockets, %", taken),
        finding("a bystander waits, ms", flood.bystander.as_secs_f64() * 1e3).at_most(5000.0),
        finding("peak resident, MiB", peak_mib).at_most(budget_mib),
    ])
}

struct Flood {
    rate: f64,
    request_bytes: usize,
    counts: Counts,
    /// How long a new client took to connect and get a small answer, at the end.
    bystander: Duration,
}

fn flood(lab: &Lab<'_>, case: &Case, node: &Node<'_>, script: &mut impl Script) -> Result<Flood> {
    // By CPU time, so that a generator that is slower than the node does not flatter it.
    let (mut few, briefly) = (Crowd::connect(node, 4)?, Until::Elapsed(lab.seconds(0.5)));
    let (requests, cpu) = node.cpu_of(|| few.run(script, Pace::InFlight(5), briefly))?;
    let rate = OVERLOAD * requests as f64 / cpu;

    let mut crowd = Crowd::connect(node, lab.count(case.connections))?;
    crowd.is_deaf = !case.reads_replies;
    let until = Until::Elapsed(lab.seconds(OVERLOAD_SECONDS));
    let counts = crowd.offer(script, Pace::Rate(rate), until)?;
    let started = Instant::now();
    Connection::open(node.address())?.ask(0..=0, &ApiVersionsRequest::default())?;
    let bystander = started.elapsed();
    match case.reads_replies {
        true => drop(crowd.finish(script)?),
        false => node.settle()?,
    }
    Ok(Flood { rate, request_bytes: script.frames()[0].len(), counts, bystander })
}
