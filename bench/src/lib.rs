//! A load generator for Kafka-protocol clusters, and side-by-side runs.

mod backlog;
mod ballast;
mod bare;
mod check;
pub mod cli;
mod cluster;
mod compare;
mod coordinated;
mod cursor;
mod figures;
mod interrupt;
mod jit;
pub mod kafka;
mod load;
mod measure;
mod perf_tools;
mod progress;
mod report;
mod rounds;
mod segments;
mod tls;
mod usage;
mod warm_up;
mod workload;
