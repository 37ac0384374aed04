//! Black-box tests: the `corelane` binary, driven over sockets by clients that share no code with it.
//!
//! With `CORELANE_TEST_BROKER=kafka` they run against Apache Kafka instead, which shows that what
//! they expect is what Kafka does. They are one binary because linking is slow.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this is the real world")]

mod harness;

mod cluster;
mod compression;
mod configs;
mod connections;
mod coordinator;
mod fetch;
mod fetch_sessions;
mod groups;
mod handshake;
mod idempotence;
mod java_tools;
mod kcat;
mod limits;
mod metadata;
mod offsets;
mod produce;
mod recovery;
mod segments;
mod start_up;
mod topics;
mod transactions;
mod validation;
