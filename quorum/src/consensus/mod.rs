//! One member of the quorum, on raft-rs.

mod forgetful;
mod message;
mod node;
mod roles;
mod soundness;
mod store;
mod stored;

pub use message::Message;
pub use node::{Fate, Node, Output, Receipt, SESSION_TICKS, Write, WriteId};
pub(crate) use soundness::check_members;
pub use stored::{Append, Entry, HardState, Member, MemberId, Snapshot, Stored};
