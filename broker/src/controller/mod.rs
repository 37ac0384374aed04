//! Drives the quorum's raft node with real I/O, on the controller core. Every node has one: a
//! broker without the controller role follows the metadata log without a vote.

mod client;
#[cfg(test)]
mod cluster_tests;
mod driver;
mod error;
mod join;
mod metadata_log;
mod network;
mod onlooker;
mod peers;
mod published;
mod start;
#[cfg(test)]
mod tests;

pub(crate) use self::metadata_log::FILE as METADATA_LOG_FILE;
use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use corelane_quorum::{Broker, Image, LogPosition, Stored, peer::Phase};

use self::{client::Command, driver::Written, network::NetworkEvent, published::Published};
pub(crate) use self::{
    client::ControllerClient,
    error::ControllerError,
    onlooker::{Onlooker, QuorumStatus},
    start::{Listening, format, start},
};
use crate::{
    platform::{Io, Sender},
    transport::Transport,
};

const LONGEST_WAIT_TO_LEAVE: Duration = Duration::from_secs(5);

/// What wakes the driver.
enum Event {
    Command(Command),
    Network(NetworkEvent),
    Written(Box<Written>),
    /// Something in [`Published`] has changed.
    Changed,
}

/// The running controller, as the rest of its core sees it.
pub(crate) struct Controller {
    pub(crate) transport: Arc<Transport>,
    io: Io,
    published: Rc<Published>,
    events: Sender<Event>,
    client: ControllerClient,
    log_at_start: Cell<Option<Stored>>,
}

impl Controller {
    pub(crate) fn client(&self) -> ControllerClient {
        self.client.clone()
    }

    /// A broker's metadata log as it was before this run added to it. It is given out once.
    pub(crate) fn take_log_at_start(&self) -> Option<Stored> {
        self.log_at_start.take()
    }

    /// Waits for a committed image that is newer than the last one returned. Safe to cancel.
    pub(crate) async fn next_image(&self) -> Image {
        self.published.until(Published::take_image).await
    }

    /// Says that every core serves `image`, which releases the replies to the changes in it. The
    /// first time, it also asks for the broker to be unfenced.
    pub(crate) fn image_applied(&self, image: &Image) {
        self.transport.follow(image);
        self.published.mark_applied(image);
        if self.published.phase.get() == Phase::Starting {
            self.enter(Phase::Serving);
        }
    }

    /// Tells the active controller of the logs that an election has to compare.
    pub(crate) fn report_logs(&self, logs: Vec<LogPosition>) {
        if *self.published.logs.borrow() != logs {
            self.published.logs.replace(logs);
            self.events.send(Event::Changed);
        }
    }

    /// Ends once the cores serve an image in which this broker is not fenced.
    pub(crate) async fn unfenced(&self) {
        self.published.until(|_| self.own_broker_is(|broker| !broker.fenced).then_some(())).await;
    }

    /// Ends if the controller cannot go on.
    pub(crate) async fn failure(&self) -> ControllerError {
        self.published.until(Published::take_failure).await
    }

    /// Has other brokers take over what this one leads, if they and the quorum can.
    pub(crate) async fn leave(&self) {
        let me = self.client.broker;
        let has_heirs = |image: &Image| image.brokers().any(|it| it.id != me && it.is_active());
        if !self.published.applied_is(has_heirs) {
            return;
        }
        self.enter(Phase::Leaving);
        let left = self.published.until(|published| {
            let is_active = self.own_broker_is(Broker::is_active);
            (!is_active || !published.has_majority()).then_some(!is_active)
        });
        if self.io.timeout_at(self.io.now() + LONGEST_WAIT_TO_LEAVE, left).await != Some(true) {
            tracing::warn!("stopping without a handover, as the controller quorum does not answer");
        }
    }

    /// Hands over the quorum's lead and finishes the write that is under way. Requests that are
    /// still unanswered fail.
    pub(crate) async fn stop(&self) {
        self.client.shared.close();
        self.events.send(Event::Changed);
        self.published.until(|published| published.has_stopped().then_some(())).await;
    }

    fn enter(&self, phase: Phase) {
        self.published.phase.set(phase);
        self.events.send(Event::Changed);
    }

    fn own_broker_is(&self, matches: impl FnOnce(&Broker) -> bool) -> bool {
        let me = self.client.broker;
        self.published.applied_is(|image| image.broker(me).is_some_and(|broker| matches(broker)))
    }
}
