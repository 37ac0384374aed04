//! A thread-per-core message broker that speaks the Apache Kafka protocol.

mod api;
pub mod cli;
mod config;
mod controller;
mod node;
pub mod platform;
