//! A cluster that faces an untrusted network.

pub mod acls;
mod controller_limits;
pub mod quotas;
pub mod sasl;
mod tls;
