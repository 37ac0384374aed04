//! Transactions: request by request in both protocols, and from real clients.

mod admin;
mod exactly_once;
mod failover;
pub mod producer;
mod reading;
mod recovery;
mod refusals;
mod tool;
