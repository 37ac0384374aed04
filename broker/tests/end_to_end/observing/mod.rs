//! Logs, metrics and health.

mod logs;
