//! Runs a state machine over one partition of an internal topic, on the core that owns it.
//!
//! A decision changes the machine at once, through the records that it writes, so the next decision
//! sees it. No reply leaves before all records written so far are committed. When leadership ends
//! the machine is dropped, and the next leader builds its own from the log.

mod deadlines;
mod load;
mod machine;
mod routing;
mod tenure;
mod topic;

use std::{cell::RefCell, rc::Rc};

use corelane_protocol::{ErrorCode, LeaderEpoch};
use corelane_storage::PartitionId;
use futures_lite::future;
use rustc_hash::FxHashMap;

pub(crate) use self::{
    machine::{Effects, Machine, Step, Ticket},
    routing::{ask, ask_all, find_route, partition_for, visit},
    tenure::Coordinator,
    topic::InternalTopic,
};
use crate::{
    group::Groups, partition::Partition, platform::sync::Notify, shard::Shard, txn::Transactions,
};

/// The coordinators of one core.
#[derive(Default)]
pub(crate) struct Coordinators {
    pub(crate) groups: Registry<Groups>,
    pub(crate) transactions: Registry<Transactions>,
    view_changed: Notify,
}

impl Coordinators {
    /// Follows a newly opened partition for as long as it exists, if a coordinator lives on it.
    pub(crate) fn attend(shard: &Rc<Shard>, name: &str, partition: &Rc<Partition>) {
        match name.rsplit_once('-').map_or(name, |(topic, _index)| topic) {
            Groups::TOPIC => shard.io.spawn(follow::<Groups>(shard.clone(), partition.clone())),
            Transactions::TOPIC => {
                shard.io.spawn(follow::<Transactions>(shard.clone(), partition.clone()))
            }
            _ => {}
        }
    }

    /// Ends at the first change of this core's view after this call.
    pub(crate) fn next_view(&self) -> impl Future<Output = ()> {
        self.view_changed.notified()
    }

    pub(crate) fn announce_view(&self) {
        self.view_changed.notify_all();
    }
}

/// The loaded coordinators of one kind.
pub(crate) struct Registry<M: Machine>(RefCell<FxHashMap<PartitionId, Rc<Coordinator<M>>>>);

impl<M: Machine> Default for Registry<M> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<M: Machine> Registry<M> {
    pub(crate) fn loaded(&self) -> Vec<Rc<Coordinator<M>>> {
        self.0.borrow().values().cloned().collect()
    }
}

impl<M: Machine> Coordinator<M> {
    /// The coordinator on a partition of this core.
    pub(crate) fn of(shard: &Shard, id: PartitionId) -> Result<Rc<Self>, ErrorCode> {
        let loaded = M::registry(&shard.coordinators).0.borrow().get(&id).cloned();
        loaded.filter(|coordinator| coordinator.is_current()).ok_or_else(|| {
            match shard.partition(id).is_ok_and(|partition| partition.leader_epoch().is_some()) {
                true => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                false => ErrorCode::NOT_COORDINATOR,
            }
        })
    }
}

async fn follow<M: Machine>(shard: Rc<Shard>, partition: Rc<Partition>) {
    while !partition.is_closed() {
        let Some(epoch) = partition.leader_epoch() else {
            partition.role_changed().await;
            continue;
        };
        let deposed = async {
            while partition.leader_epoch() == Some(epoch) {
                partition.role_changed().await;
            }
        };
        future::or(deposed, lead::<M>(&shard, &partition, epoch)).await;
        let ended = M::registry(&shard.coordinators).0.borrow_mut().remove(&partition.id);
        ended.inspect(|coordinator| coordinator.resign());
    }
}

/// Never returns.
async fn lead<M: Machine>(shard: &Rc<Shard>, partition: &Rc<Partition>, epoch: LeaderEpoch) {
    // A partition learns its role before the view changes. In an older view, topics that the log
    // speaks of would look deleted.
    let id = partition.id;
    while !shard.with_view(|view| {
        let state = view.image.topic(id.topic).and_then(|topic| topic.partition(id.index));
        state.is_some_and(|state| state.leader_epoch >= epoch)
    }) {
        shard.coordinators.view_changed.notified().await;
    }
    let (machine, end) = load::load::<M>(shard, partition, epoch).await;
    let coordinator = Coordinator::start(shard, partition, epoch, machine, end);
    M::registry(&shard.coordinators).0.borrow_mut().insert(id, coordinator.clone());
    M::on_started(&coordinator);
    let topic = M::topic(&shard.node.config);
    future::zip(coordinator.keep_time(), topic.gain_replicas(shard, id)).await;
}
