//! Consumer groups of real clients.

mod clients;
mod group;
mod tools;
