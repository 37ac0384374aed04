//! Transactions, spoken request by request in both protocols.

mod admin;
mod producer;
mod reading;
mod recovery;
mod refusals;
