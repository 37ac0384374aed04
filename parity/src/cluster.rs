//! The nodes of one system, and the waits that make its answers repeatable.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::connection::{Connection, wait_until};
use crate::node::{Node, Program};
use crate::wire::{Schemas, errors};

/// The first case creates it. A setting of it marks how far a broker has read the metadata log.
const BARRIER_TOPIC: &str = "barrier";
/// Asking more often would slow a start, and give a JVM on a busy machine too little time.
const START_POLL: Duration = Duration::from_millis(150);

pub struct Cluster<'a> {
    pub nodes: Vec<Node>,
    schemas: &'a Schemas,
    program: Program,
    parent_dir: PathBuf,
    /// To each node that serves.
    probes: Vec<Connection<'a>>,
    last_mark: u64,
}

impl<'a> Cluster<'a> {
    pub fn start(schemas: &'a Schemas, program: Program, parent_dir: &Path) -> Result<Self> {
        let (nodes, probes, parent_dir) = (Vec::new(), Vec::new(), parent_dir.to_owned());
        let mut cluster = Self { nodes, schemas, program, parent_dir, probes, last_mark: 0 };
        cluster.add_node()?;
        Ok(cluster)
    }

    /// Returns once the node lists itself and all the others.
    pub fn add_node(&mut self) -> Result<()> {
        let founder = self.nodes.first().map(|node| node.ports);
        let mut node = Node::format(&self.program, &self.parent_dir, founder)?;
        node.start()?;
        let is_up = wait_until(&mut || {
            std::thread::sleep(START_POLL);
            node.ensure_alive()?;
            let Ok(mut probe) = Connection::open(self.schemas, node.ports.plain) else {
                return Ok(false);
            };
            let reply = probe.call("Metadata", 12, &json!({}))?;
            let is_listed =
                reply["brokers"].as_array().is_some_and(|it| it.len() > self.nodes.len());
            self.probes.extend(is_listed.then_some(probe));
            Ok(is_listed)
        })?;
        ensure!(is_up, "a node did not start to serve");
        self.nodes.push(node);
        Ok(())
    }

    pub fn stop_second_node(&mut self) {
        self.probes.truncate(1);
        self.nodes.iter_mut().skip(1).for_each(Node::stop);
    }

    /// The connection's name chooses the listener, and the user.
    pub fn connect(&mut self, name: &str) -> Result<Connection<'a>> {
        self.nodes.iter_mut().try_for_each(Node::ensure_alive)?;
        let (first, kind) = (self.nodes[0].ports, name.trim_end_matches(char::is_numeric));
        let port = match (kind, self.nodes.get(1).filter(|node| node.is_started())) {
            ("alice" | "nobody" | "stranger", _) => first.sasl,
            ("controller", _) => first.controller,
            ("second", Some(second)) => second.ports.plain,
            ("second", None) => anyhow::bail!("the second node is not running"),
            _ => first.plain,
        };
        let mut connection = Connection::open(self.schemas, port)?;
        if matches!(kind, "alice" | "nobody") {
            connection.call("SaslHandshake", 1, &json!({"mechanism": "PLAIN"}))?;
            let login = json!({"auth_bytes": format!("\0{kind}\0secret")});
            let reply = connection.call("SaslAuthenticate", 2, &login)?;
            ensure!(errors(&reply).is_empty(), "{kind} cannot log in: {reply}");
        }
        Ok(connection)
    }

    /// Waits for what a request goes on to do after its reply.
    pub fn settle(&mut self, api: &str, request: &Value, reply: &Value) -> Result<()> {
        let changes_metadata = ["Create", "Alter", "IncrementalAlter", "Elect", "Unregister"]
            .iter()
            .any(|verb| api.starts_with(verb))
            || matches!(api, "DeleteTopics" | "DeleteAcls");
        // Corelane promises that the broker which answered knows of the change, and is held to that.
        let may_lag = matches!(self.program, Program::Kafka(_)) || self.probes.len() > 1;
        let has_effect = || request["validate_only"] != true && reply.to_string().contains("NONE");
        if changes_metadata && may_lag && has_effect() {
            // A mark can be seen while the changes that came with it are still being applied.
            self.pass_mark()?;
            self.pass_mark()?;
        }
        match (api, request["transactional_id"].as_str()) {
            ("EndTxn" | "InitProducerId", Some(id)) => self.await_markers(id),
            _ => Ok(()),
        }
    }

    fn pass_mark(&mut self) -> Result<()> {
        self.last_mark += 1;
        let (name, mark) = ("file.delete.delay.ms", self.last_mark.to_string());
        let about = |field: &str, value: Value| json!({"resources": [{"resource_type": 2, "resource_name": BARRIER_TOPIC, field: [value]}]});
        let change = about("configs", json!({"name": name, "value": mark}));
        let is_set = wait_until(&mut || {
            Ok(errors(&self.probes[0].call("IncrementalAlterConfigs", 1, &change)?).is_empty())
        })?;
        ensure!(is_set, "the topic `{BARRIER_TOPIC}` cannot be changed");
        let question = about("configuration_keys", json!(name));
        for probe in &mut self.probes {
            let is_seen = wait_until(&mut || {
                let reply = probe.call("DescribeConfigs", 4, &question)?;
                Ok(reply["results"][0]["configs"][0]["value"] == mark)
            })?;
            ensure!(is_seen, "a broker does not follow the metadata log");
        }
        Ok(())
    }

    fn await_markers(&mut self, id: &str) -> Result<()> {
        let question = json!({"transactional_ids": [id]});
        let has_ended = wait_until(&mut || {
            let reply = self.probes[0].call("DescribeTransactions", 0, &question)?;
            let state = reply["transaction_states"][0]["transaction_state"].as_str();
            Ok(!state.is_some_and(|state| state.starts_with("Prepare")))
        })?;
        ensure!(has_ended, "the transaction of {id} does not end");
        Ok(())
    }
}
