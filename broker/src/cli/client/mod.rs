//! A small blocking Kafka client, for the everyday commands.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "a command runs on no core, and outside the simulator"
)]

mod connection;
mod failure;
mod offsets;
mod options;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    thread,
    time::{Duration, Instant},
};

use corelane_protocol::{
    Request,
    messages::{
        find_coordinator::FindCoordinatorRequest,
        metadata::{
            MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseTopic,
        },
    },
};

use self::{connection::Connection, options::Access};
pub(super) use self::{
    failure::{Failure, check},
    offsets::{EARLIEST, LATEST},
    options::ClientOptions,
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Client {
    access: Access,
    bootstrap: Vec<String>,
    pub timeout: Duration,
    /// Addresses by id, from the latest Metadata reply.
    brokers: BTreeMap<i32, String>,
    connections: BTreeMap<String, Connection>,
}

impl Client {
    pub fn timeout_ms(&self) -> i32 {
        self.timeout.as_millis() as i32
    }

    /// Repeats `attempt` while it fails in a way that may pass, until the timeout.
    pub fn retrying<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + self.timeout;
        loop {
            match attempt(self) {
                Err(failure) if failure.may_pass() && Instant::now() < deadline => {
                    thread::sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }

    /// As `retrying`, and has `attempt` know whether it follows one that failed.
    pub fn retrying_afresh<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self, bool) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut is_retry = false;
        self.retrying(|client| attempt(client, std::mem::replace(&mut is_retry, true)))
    }

    pub fn ask<R: Request>(&mut self, broker: i32, request: &R) -> Result<R::Response, Failure> {
        let unknown = || Failure::Passing(format!("broker {broker} is not up"));
        self.ask_at(&self.brokers.get(&broker).cloned().ok_or_else(unknown)?, request)
    }

    /// Asks one broker after another, starting with those that answered before.
    pub fn ask_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Failure> {
        let known = self.connections.keys().chain(&self.bootstrap).chain(self.brokers.values());
        let mut failure = Failure::lasting("no broker is known; give --bootstrap-server");
        for address in known.cloned().collect::<Vec<_>>() {
            match self.ask_at(&address, request) {
                Err(passing) if passing.may_pass() => failure = passing,
                outcome => return outcome,
            }
        }
        // Nothing has ever answered, so the address is more likely wrong than down for a moment.
        Err(if self.brokers.is_empty() { Failure::lasting(failure) } else { failure })
    }

    fn ask_at<R: Request>(&mut self, address: &str, request: &R) -> Result<R::Response, Failure> {
        let connection = match self.connections.entry(address.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(none) => {
                none.insert(Connection::open(address, &self.access, self.timeout)?)
            }
        };
        connection
            .ask(&self.access, request)
            .inspect_err(|_| drop(self.connections.remove(address)))
    }

    /// Of the named topics, or else of all. It creates none.
    pub fn metadata(&mut self, topics: Option<&[String]>) -> Result<MetadataResponse, Failure> {
        let named = |name: &String| MetadataRequestTopic {
            name: Some(name.as_str().into()),
            ..Default::default()
        };
        let reply = self.ask_any(&MetadataRequest {
            topics: topics.map(|names| names.iter().map(named).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        })?;
        let brokers = reply.brokers.iter();
        self.brokers = brokers.map(|it| (it.node_id, address(&it.host, it.port))).collect();
        Ok(reply)
    }

    /// With its partitions in order.
    pub fn topic(&mut self, name: &str) -> Result<MetadataResponseTopic, Failure> {
        let mut topic = self.metadata(Some(&[name.to_owned()]))?.topics.pop().unwrap_or_default();
        check(topic.error_code, None, format_args!("cannot find topic {name}"))?;
        if topic.partitions.is_empty() {
            return Err(Failure::Passing(format!("topic {name} has no partitions yet")));
        }
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        Ok(topic)
    }

    /// The id of the broker that is in charge of the group.
    pub fn coordinator(&mut self, group: &str) -> Result<i32, Failure> {
        let coordinator_keys = vec![group.into()];
        let reply =
            self.ask_any(&FindCoordinatorRequest { coordinator_keys, ..Default::default() })?;
        let found = reply.coordinators.into_iter().next().unwrap_or_default();
        check(found.error_code, found.error_message, format_args!("cannot find group {group}"))?;
        self.brokers.insert(found.node_id, address(&found.host, found.port));
        Ok(found.node_id)
    }
}

pub(super) fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The items of each leader. Fails while one of the partitions has none.
pub(super) fn by_leader<T>(
    topic: &MetadataResponseTopic,
    items: impl IntoIterator<Item = (i32, T)>,
) -> Result<BTreeMap<i32, Vec<T>>, Failure> {
    let (name, mut led) = (topic.name.clone().unwrap_or_default(), BTreeMap::<_, Vec<_>>::new());
    for (index, item) in items {
        let count = topic.partitions.len();
        let missing = || {
            Failure::lasting(format!("{name} has {count} partitions, so none is number {index}"))
        };
        match topic.partitions.get(index as usize).ok_or_else(missing)?.leader_id {
            ..0 => return Err(Failure::Passing(format!("{name}-{index} has no leader"))),
            leader => led.entry(leader).or_default().push(item),
        }
    }
    Ok(led)
}
