//! A load generator for Kafka-protocol clusters, and side-by-side runs.

pub mod kafka;
