//! Settings that change while running, and Kafka's admin tools.

mod broker_settings;
mod connect;
mod group_settings;
mod mirror_maker;
mod reassignment;
mod tools;
mod topic_settings;

use std::thread;
use std::time::{Duration, Instant};

use crate::harness::*;

const NOT_ENOUGH_REPLICAS: i16 = 19;

/// A controller that outlives any of the brokers.
fn brokers_and_a_controller(brokers: usize) -> Cluster {
    Cluster::of(&[vec![Roles::Broker; brokers], vec![Roles::Controller]].concat())
}

/// As [`wait_until`], for Java servers, which take long to start and should not be asked too often.
#[track_caller]
fn await_server(what: &str, server: &mut Standalone, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + 4 * PATIENCE;
    while !holds() {
        server.assert_running();
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(200));
    }
}
