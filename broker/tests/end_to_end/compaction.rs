//! Compacted topics.
