//! A network namespace for each node. The campaign's own holds the clients, and routes between all.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;

use super::plan::Cut;
use crate::nodes::{BROKER_PORT, CONTROLLER_PORT, NODE_COUNT, Place};
use crate::sandbox::Sandbox;

pub struct Network<'a> {
    sandbox: &'a Sandbox,
    rules: Vec<String>,
}

fn host(node: usize) -> String {
    format!("10.0.{}.2", node + 1)
}

/// The other end of a node's link. The clients' connections come from there.
fn gateway(node: usize) -> String {
    format!("10.0.{}.1", node + 1)
}

impl<'a> Network<'a> {
    pub fn build(sandbox: &'a Sandbox, dir: &Path) -> Result<(Self, Vec<Place>)> {
        let network = Self { sandbox, rules: Vec::new() };
        fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
        // The check of a packet's way back would make every cut go both ways.
        for interfaces in ["all", "default"] {
            fs::write(format!("/proc/sys/net/ipv4/conf/{interfaces}/rp_filter"), "0")?;
        }
        // Cuts must come before the rule that delivers to the clients.
        network.ip(&[], "rule add preference 2 lookup local")?;
        network.ip(&[], "rule delete preference 0")?;
        let places =
            (0..NODE_COUNT).map(|node| network.attach(node, dir)).collect::<Result<_>>()?;
        Ok((network, places))
    }

    fn attach(&self, node: usize, dir: &Path) -> Result<Place> {
        let file = dir.join(format!("network-{}", node + 1));
        File::create(&file)?;
        let (path, link) = (file.to_string_lossy(), format!("node{}", node + 1));
        let (host, gateway, option) = (host(node), gateway(node), format!("--net={path}"));
        self.sandbox.run(&["unshare", &option, "true"])?;
        self.sandbox.run(&[
            "ip", "link", "add", &link, "type", "veth", "peer", "name", "eth0", "netns", &path,
        ])?;
        self.ip(&[], &format!("address add {gateway}/24 dev {link}"))?;
        self.ip(&[], &format!("link set {link} up"))?;
        let inside = ["nsenter", &option];
        self.ip(&inside, &format!("address add {host}/24 dev eth0"))?;
        self.ip(&inside, "link set lo up")?;
        self.ip(&inside, "link set eth0 up")?;
        self.ip(&inside, &format!("route add default via {gateway}"))?;
        Ok(Place {
            address: format!("{host}:{BROKER_PORT}"),
            controller_address: format!("{host}:{CONTROLLER_PORT}"),
            namespace: Some(file),
        })
    }

    /// Drops packets without a word to their sender.
    pub fn cut(&mut self, cut: Cut) -> Result<()> {
        let between = |from, to| format!("from {} to {}", host(from), host(to));
        let rule = match cut {
            Cut::Packets { from, to } => between(from, to),
            Cut::Calls { from, to } => {
                format!("{} ipproto tcp dport {BROKER_PORT}-{CONTROLLER_PORT}", between(from, to))
            }
            Cut::Replies { from } => {
                format!("from {} to {} ipproto tcp sport {BROKER_PORT}", host(from), gateway(from))
            }
        };
        if !self.rules.contains(&rule) {
            self.ip(&[], &format!("rule add preference 1 {rule} blackhole"))?;
            self.rules.push(rule);
        }
        Ok(())
    }

    pub fn heal(&mut self) -> Result<()> {
        let rules = std::mem::take(&mut self.rules);
        rules.iter().try_for_each(|rule| self.ip(&[], &format!("rule delete {rule} blackhole")))
    }

    fn ip(&self, prefix: &[&str], arguments: &str) -> Result<()> {
        let words = prefix.iter().copied().chain(["ip"]).chain(arguments.split(' '));
        self.sandbox.run(&words.collect::<Vec<_>>())
    }
}
