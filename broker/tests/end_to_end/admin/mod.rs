//! Settings that change while running, and Kafka's admin tools.

mod broker_settings;
mod group_settings;
mod topic_settings;

use crate::harness::*;

const NOT_ENOUGH_REPLICAS: i16 = 19;

/// A controller that outlives any of the brokers.
fn brokers_and_a_controller(brokers: usize) -> Cluster {
    Cluster::of(&[vec![Roles::Broker; brokers], vec![Roles::Controller]].concat())
}
