mod compaction_model;
mod failover;
mod log_model;
mod random;
mod replication;
mod retention;
mod script;
mod throttles;
