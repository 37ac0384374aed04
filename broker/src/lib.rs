//! A thread-per-core message broker that speaks the Apache Kafka protocol.

mod config;
pub mod platform;
