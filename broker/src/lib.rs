//! A thread-per-core message broker that speaks the Apache Kafka protocol.

mod admin;
mod api;
pub mod cli;
mod client_quota;
mod config;
mod connection;
mod controller;
mod coordinator;
mod disks;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzzing;
mod group;
mod logging;
mod metrics;
mod node;
mod partition;
pub mod platform;
mod quota;
mod rate;
mod replication;
mod security;
mod shard;
#[cfg(test)]
mod simulation;
mod transport;
mod txn;
