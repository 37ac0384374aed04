//! Per-core settings, the balancer and `corelane check`.
