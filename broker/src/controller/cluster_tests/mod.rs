//! The quorum and failover, on simulated clusters. All times are virtual.

mod cluster;
mod failover;
mod membership;
mod upgrades;

pub(super) use self::upgrades::pretended_levels;
