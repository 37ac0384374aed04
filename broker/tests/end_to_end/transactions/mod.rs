//! Transactions, spoken request by request in both protocols.

mod admin;
mod failover;
mod producer;
mod reading;
mod recovery;
mod refusals;
