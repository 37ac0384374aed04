//! Authorization.

mod admin_rows;
mod client_rows;
mod every_api;
mod managing;
mod nodes;
pub mod rights;
mod tools;
mod using;
