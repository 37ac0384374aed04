//! What the node counts and measures.

pub(crate) mod events;
