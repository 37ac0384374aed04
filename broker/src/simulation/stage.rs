//! What the workloads of one run share with each other and with the faults.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use futures_util::future::LocalBoxFuture;

use super::{
    client::{Client, PartitionKey},
    history::{Event, History},
    topics::TopicPlan,
};
use crate::platform::{Instant, Io, sync::Notify};

/// Clients that run until the stage is calm, then finish their work and check what they alone can.
/// The run fails unless they end soon after.
pub(super) type Workload = fn(Rc<Stage>) -> LocalBoxFuture<'static, ()>;

pub(super) struct Stage {
    pub(super) io: Io,
    pub(super) brokers: Vec<i32>,
    pub(super) topics: Vec<TopicPlan>,
    pub(super) history: RefCell<History>,
    is_calm: Cell<bool>,
    stirred: Notify,
    last_number: Cell<u32>,
}

impl Stage {
    pub(super) fn new(io: Io, brokers: Vec<i32>, topics: Vec<TopicPlan>) -> Rc<Self> {
        let (history, is_calm, stirred, last_number) = Default::default();
        Rc::new(Self { io, brokers, topics, history, is_calm, stirred, last_number })
    }

    pub(super) fn client(&self) -> Client {
        Client::new(self.io.clone(), self.brokers.clone())
    }

    /// A name for a writer or an observer.
    pub(super) fn new_number(&self) -> u32 {
        self.last_number.replace(self.last_number.get() + 1)
    }

    /// Whether the history covers this partition, as opposed to one of another workload's.
    pub(super) fn is_planned(&self, key: &PartitionKey) -> bool {
        self.topics.iter().any(|plan| key.topic == plan.name)
    }

    pub(super) fn is_compacted(&self, key: &PartitionKey) -> bool {
        self.topics.iter().any(|plan| key.topic == plan.name && plan.is_compacted())
    }

    /// `since` is when the client asked, or when it learned what its question rests on.
    pub(super) fn record(&self, key: &PartitionKey, since: Instant, event: Event) {
        tracing::debug!("{}-{}: {event:?}", key.topic, key.index);
        self.history.borrow_mut().record(key, since..=self.io.now(), event);
    }

    /// Whether faults have stopped, and the cluster has recovered.
    pub(super) fn is_calm(&self) -> bool {
        self.is_calm.get()
    }

    pub(super) fn calm_down(&self) {
        self.is_calm.set(true);
        self.stir();
    }

    /// Waits up to `most`, but ends just before a fault, so that the fault finds work under way.
    pub(super) async fn rest(&self, most: Duration) {
        let pause = Duration::from_nanos(self.io.random() % most.as_nanos() as u64);
        self.io.timeout_at(self.io.now() + pause, self.stirred.notified()).await;
    }

    pub(super) fn stir(&self) {
        self.stirred.notify_all();
    }
}
