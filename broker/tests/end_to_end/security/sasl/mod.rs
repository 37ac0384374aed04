//! Logins: request by request, from real clients, and between nodes.

mod clients;
mod cluster;
mod issuer;
mod sessions;
mod together;
mod tokens;
pub mod users;

use kafka_protocol::messages::MetadataRequest;

use crate::harness::*;

const MECHANISMS: [&str; 4] = ["PLAIN", SCRAM_256, SCRAM_512, "OAUTHBEARER"];

fn no_topics() -> MetadataRequest {
    MetadataRequest::default().with_topics(Some(Vec::new()))
}

/// Formats a node, with both SCRAM credentials for each of the users.
#[track_caller]
fn format_with_users(node: &Node, flags: &str, users: &[&str]) {
    let mut command = corelane("format");
    command.args(["--cluster-id", CLUSTER_ID, "--config"]).arg(node.properties_file());
    for user in users {
        for mechanism in [SCRAM_256, SCRAM_512] {
            let fields = format!("name={user},password={}", password_of(user));
            command.arg("--add-scram").arg(format!("{mechanism}=[{fields}]"));
        }
    }
    run(command.args(flags.split_whitespace()), "");
}

/// Waits for a line that has all the parts, since the log is written in the background.
#[track_caller]
fn await_line(node: &Node, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    wait_until(&format!("a line has {parts:?}"), || node.log().lines().any(has_all));
    assert!(!node.log().contains("hunter2"), "a secret is in the log");
}
