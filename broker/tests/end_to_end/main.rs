//! Black-box tests: the `corelane` binary, driven over sockets by clients that share no code with it.
//!
//! With `CORELANE_TEST_BROKER=kafka` they run against Apache Kafka instead, which shows that what
//! they expect is what Kafka does. They are one binary because linking is slow.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this is the real world")]

#[macro_use]
mod harness;

mod admin;
mod cluster;
mod commands;
mod compaction;
mod compression;
mod configs;
mod connections;
mod coordinator;
mod corners;
mod disks;
mod fetch;
mod fetch_sessions;
mod groups;
mod handshake;
mod idempotence;
mod java_tools;
mod kcat;
mod limits;
mod metadata;
mod observing;
mod offsets;
mod produce;
mod recovery;
mod security;
mod segments;
mod start_up;
mod topics;
mod transactions;
mod tuning;
mod upgrades;
mod validation;
