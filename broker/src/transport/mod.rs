//! How connections are made and protected, for clients and between nodes alike.

mod accept;
mod dial;
mod stream;

use std::sync::Arc;

pub(crate) use self::{dial::Plane, stream::Stream};
use crate::config::Config;

/// What a node needs to take and to make connections. All its cores share one.
pub(crate) struct Transport {
    config: Arc<Config>,
}

impl Transport {
    pub(crate) fn new(config: &Arc<Config>) -> Arc<Self> {
        Arc::new(Self { config: config.clone() })
    }
}
