//! Retention, and disks that fill or fail.
