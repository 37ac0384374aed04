//! Whole nodes and clusters of the real code on the `sim` platform. See `docs/simulator.md`.
//!
//! A `scenario` draws a `cluster` and its topics from a seed, and runs workloads on a `stage` while
//! `faults` strike. What clients saw goes into a `history`, which is judged at the end.

mod admin;
mod client;
mod cluster;
mod connection;
mod consumer;
mod coordinated;
mod cores;
mod deletion;
mod faults;
mod history;
mod log_dirs;
mod producer;
mod replicas;
mod scenario;
mod seeds;
mod stage;
mod tally;
mod tests;
mod topics;
