//! Encrypted listeners.
