//! A thread-per-core message broker that speaks the Apache Kafka protocol.

pub mod cli;
mod config;
mod node;
pub mod platform;
