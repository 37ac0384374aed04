//! One system's half of a run: its connections, and what it has answered so far.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cluster::Cluster;
use crate::connection::{Connection, wait_until};
use crate::mask::Surroundings;
use crate::run::{Run, Turn};
use crate::script::{Action, Request, SECOND_PORT, Sending, Step, Variables, find};
use crate::wire::errors;

/// Asking again is how any client deals with it, and whether it comes is a matter of timing.
const BUSY: &str = "CONCURRENT_TRANSACTIONS";
const TRIES_WHILE_BUSY: usize = 3;

pub struct Side<'a> {
    cluster: Cluster<'a>,
    connections: BTreeMap<String, Connection<'a>>,
    variables: Variables,
}

impl<'a> Side<'a> {
    pub fn new(cluster: Cluster<'a>) -> Self {
        Self { cluster, connections: BTreeMap::new(), variables: Variables::default() }
    }

    pub fn begin_run(&mut self, run: &Run) {
        let first = &self.cluster.nodes[0];
        self.variables = Variables::new(run.prefix(), first.data_dir(), first.ports.controller);
        self.connections.clear();
    }

    pub fn play(&mut self, run: &Run) -> Result<Vec<Option<Value>>> {
        self.begin_run(run);
        let take = |Turn { step, version, .. }: &Turn| {
            self.perform(step, *version).with_context(|| format!("in `{}`", step.text))
        };
        run.turns.iter().map(take).collect()
    }

    /// Returns the masked reply, if the step has one.
    pub fn perform(&mut self, step: &Step, version: i16) -> Result<Option<Value>> {
        let reply = match &step.action {
            Action::Send(request) => self.request(step, request, version)?,
            Action::Await => Some(self.receive(&step.connection)?),
            Action::Let => None,
            Action::StartSecondNode => {
                if self.cluster.nodes.len() == 1 {
                    self.cluster.add_node()?;
                }
                self.variables.set(SECOND_PORT, self.cluster.nodes[1].ports.controller.into());
                None
            }
            Action::StopSecondNode => {
                self.cluster.stop_second_node();
                None
            }
        };
        let tree = reply.as_ref().unwrap_or(&Value::Null);
        let is_usable = errors(tree).iter().all(|&error| error == "MEMBER_ID_REQUIRED");
        for (name, source) in &step.captures {
            self.variables.capture(name, source, is_usable.then_some(tree))?;
        }
        let nodes = self.cluster.nodes.iter().map(|node| (node.ports, node.data_dir())).collect();
        Ok(reply.map(|reply| Surroundings { nodes, prefix: &self.variables.prefix }.mask(reply)))
    }

    fn request(&mut self, step: &Step, request: &Request, version: i16) -> Result<Option<Value>> {
        let body = self.variables.fill(&request.body)?.context("a request needs a body")?;
        let mut reply = Value::Null;
        let mut call = |side: &mut Self| -> Result<Value> {
            side.send(step, request, version, &body)?;
            let answer = side.receive(&step.connection)?;
            side.cluster.settle(&request.api, &body, &answer)?;
            reply = answer.clone();
            Ok(answer)
        };
        match &request.sending {
            Sending::Ahead => return self.send(step, request, version, &body).map(|()| None),
            Sending::Until { path, expected } => {
                let is_expected = |found: Value| found.to_string().trim_matches('"') == expected;
                let held =
                    wait_until(&mut || Ok(find(&call(self)?, path).is_some_and(is_expected)))?;
                ensure!(held, "gave up waiting; the last reply was {reply}");
            }
            Sending::Once | Sending::Cut => {
                for _ in 0..TRIES_WHILE_BUSY {
                    if !errors(&call(self)?).contains(&BUSY) {
                        break;
                    }
                }
            }
        }
        Ok(Some(reply))
    }

    fn send(&mut self, step: &Step, request: &Request, version: i16, body: &Value) -> Result<()> {
        let mut connection = match self.connections.remove(&step.connection) {
            Some(connection) => connection,
            None => self.cluster.connect(&step.connection)?,
        };
        connection.send(&request.api, version, body, (request.sending == Sending::Cut).into())?;
        self.connections.insert(step.connection.clone(), connection);
        Ok(())
    }

    fn receive(&mut self, name: &str) -> Result<Value> {
        let reply = self.connections.get_mut(name).context("no reply is due")?.receive()?;
        if !reply.is_object() {
            self.connections.remove(name);
        }
        Ok(reply)
    }
}
