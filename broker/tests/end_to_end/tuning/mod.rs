//! Per-core settings, the balancer and `corelane check`.

mod check;
mod memory;
mod moving;
mod settings;
