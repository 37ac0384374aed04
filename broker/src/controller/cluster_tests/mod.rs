//! The quorum and failover, on simulated clusters. All times are virtual.

mod cluster;
mod failover;
mod membership;
