//! A load generator for Kafka-protocol clusters, and side-by-side runs.

mod ballast;
mod check;
pub mod cli;
mod cluster;
mod compare;
mod coordinated;
mod figures;
mod interrupt;
mod jit;
pub mod kafka;
mod load;
mod measure;
mod progress;
mod report;
mod rounds;
mod tls;
mod usage;
mod warm_up;
mod workload;
