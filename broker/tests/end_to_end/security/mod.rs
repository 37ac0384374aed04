//! A cluster that faces an untrusted network.

mod acls;
mod controller_limits;
mod quotas;
mod sasl;
mod tls;
