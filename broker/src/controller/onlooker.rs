//! A look at the quorum and the metadata, for metrics and health checks.

use std::rc::Rc;

use corelane_protocol::BrokerId;
use corelane_quorum::Image;

use super::{Controller, published::Published};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct QuorumStatus {
    pub active: Option<BrokerId>,
    pub term: u64,
    pub voters: usize,
    pub connected_voters: usize,
    pub committed: u64,
}

#[derive(Clone)]
pub(crate) struct Onlooker(Rc<Published>);

impl Controller {
    pub(crate) fn onlooker(&self) -> Onlooker {
        Onlooker(self.published.clone())
    }
}

impl Onlooker {
    pub(crate) fn quorum(&self) -> QuorumStatus {
        self.0.quorum.get()
    }

    /// The newest that every core serves.
    pub(crate) fn image(&self) -> Option<Image> {
        self.0.applied()
    }
}
