//! Keeps this node's broker registered.

use corelane_quorum::{Image, Registration, Reply, Request};

use super::{super::client::refusal_in, ControllerError, Driver};

pub(super) struct OwnBroker {
    registration: Registration,
    is_asking: bool,
    pub epoch: Option<i64>,
    /// The first image version that holds a registration of this process.
    first_version: Option<u64>,
}

impl OwnBroker {
    pub fn new(registration: Registration) -> Self {
        Self { registration, is_asking: false, epoch: None, first_version: None }
    }

    /// An older image may still show the broker as a leader, in the epoch of its former life.
    pub fn may_see(&self, image: &Image) -> bool {
        self.first_version.is_some_and(|first| image.version() >= first)
    }
}

impl Driver {
    pub(super) fn keep_registered(&mut self) {
        let (Some(broker), image) = (&mut self.broker, self.node.image()) else { return };
        if let Some(epoch) = broker.epoch.filter(|epoch| image.version() as i64 >= *epoch)
            && image.broker(broker.registration.id).is_none_or(|known| known.epoch != epoch)
        {
            tracing::warn!("this broker lost its registration while running, and registers again");
            broker.epoch = None;
            broker.registration.skips_fence = false;
        }
        if broker.epoch.is_none() && !std::mem::replace(&mut broker.is_asking, true) {
            self.asks.push(Request::RegisterBroker(broker.registration.clone()), None);
        }
    }

    pub(super) fn take_registration(&mut self, reply: Reply) -> Result<(), ControllerError> {
        let Some(broker) = &mut self.broker else { return Ok(()) };
        let Reply::BrokerRegistered { epoch } = reply else { return Err(refusal_in(reply).into()) };
        (broker.epoch, broker.is_asking) = (Some(epoch), false);
        broker.first_version.get_or_insert(epoch as u64);
        self.shared.set_broker_epoch(epoch);
        Ok(())
    }
}
