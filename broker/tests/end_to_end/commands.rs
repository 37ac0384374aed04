//! The commands for everyday work.
