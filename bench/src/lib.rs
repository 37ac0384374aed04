//! A load generator for Kafka-protocol clusters, and side-by-side runs.

mod backlog;
mod ballast;
mod bare;
mod check;
pub mod cli;
pub mod cluster;
mod compare;
mod contest;
mod coordinated;
mod cursor;
mod figures;
pub mod interrupt;
pub mod kafka;
mod load;
mod measure;
mod perf_tools;
mod progress;
mod report;
mod results;
mod rounds;
mod segments;
mod tls;
mod usage;
mod workload;

pub use coordinated::member::{Group, Member};
pub use workload::GroupProtocol;
