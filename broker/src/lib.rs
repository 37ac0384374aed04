//! A thread-per-core message broker that speaks the Apache Kafka protocol.

pub mod platform;
