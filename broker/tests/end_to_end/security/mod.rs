//! A cluster that faces an untrusted network.

mod acls;
mod quotas;
mod sasl;
mod tls;
