//! Several nodes as one cluster.

mod damage;
mod failover;
mod founding;
mod partition_tools;
mod quorum_tools;
