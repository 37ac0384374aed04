//! Encrypted listeners.

mod between_nodes;
mod connections;
mod reloading;
mod stores;

use kafka_protocol::messages::ApiVersionsRequest;

use crate::harness::*;

/// Whether a client that trusts `trusted` and shows `identity` gets an answer.
fn is_served(node: &Node, trusted: &Authority, identity: Option<&Identity>) -> bool {
    let client = Client::over_tls(node.address(), &trusted.client_config(identity));
    client.and_then(|mut client| client.try_call(0, &ApiVersionsRequest::default())).is_ok()
}

#[track_caller]
fn await_log(node: &Node, text: &str) {
    wait_until(&format!("the log says `{text}`"), || node.log().contains(text));
}
