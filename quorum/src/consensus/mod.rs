//! One member of the quorum, on raft-rs.

mod forgetful;
mod message;
mod node;
mod roles;
mod store;
mod stored;

pub use message::Message;
pub use node::{Fate, Node, Output, Receipt, SESSION_TICKS, Write, WriteId};
pub use stored::{Append, Entry, HardState, Member, MemberId, Snapshot, Stored};
