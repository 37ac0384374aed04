//! Who is at the other end of a connection, and what they may do.

mod peer;

#[allow(unused_imports)]
pub(crate) use self::peer::{Peer, Principal};
