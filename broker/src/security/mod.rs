//! Who is at the other end of a connection, and what they may do.

mod audit;
mod authorizer;
mod peer;
mod policy;
pub(crate) mod sasl;

pub(crate) use self::peer::{Peer, Principal};
pub(crate) use self::{
    audit::{Audit, Quoted},
    authorizer::{Access, Authorizer, Viewer},
    policy::Resource,
};
pub(crate) use corelane_quorum::acl::Operation;
