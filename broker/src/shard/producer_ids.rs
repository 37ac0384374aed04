//! Hands out producer ids from blocks that the controller has recorded as taken.

use std::{cell::RefCell, ops::Range};

use corelane_protocol::ErrorCode;

use super::Shard;
use crate::platform::sync::Semaphore;

pub(super) struct ProducerIds {
    block: RefCell<Range<i64>>,
    /// So that a crowd of new producers asks for one block, not for one each.
    refilling: Semaphore,
}

impl Default for ProducerIds {
    fn default() -> Self {
        Self { block: RefCell::new(0..0), refilling: Semaphore::new(1) }
    }
}

impl Shard {
    pub(crate) async fn next_producer_id(&self) -> Result<i64, ErrorCode> {
        let _turn = self.producer_ids.refilling.acquire(1).await;
        loop {
            if let Some(id) = self.producer_ids.block.borrow_mut().next() {
                return Ok(id);
            }
            self.producer_ids
                .block
                .replace(self.node.controller.allocate_producer_ids(&self.io).await?);
        }
    }
}
