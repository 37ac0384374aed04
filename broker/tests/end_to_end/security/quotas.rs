//! Quotas and connection limits.
