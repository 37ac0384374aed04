//! Retention, and disks that fill or fail.

mod full;
mod log_dirs;
mod retention;

use crate::harness::*;

const KAFKA_STORAGE_ERROR: i16 = 56;
