//! A core's part in moving partitions between cores.
//!
//! First every core holds back its requests for them, so that none is on its way and none can
//! overtake another. Then the owners hand them over. Last, every core takes the new view and sends
//! on what it held, in one step.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use corelane_storage::PartitionId;
use futures_util::future::join_all;

use super::{CoreId, Route, Shard, View, hosting::Hosted};
use crate::{
    partition::{Parcel, Partition},
    platform::{Instant, sync::Notify},
};

/// A partition that has not come to rest by then stays, and its requests go on.
const LONGEST_HOLD: Duration = Duration::from_millis(250);
const FIRST_LOOK_AFTER: Duration = Duration::from_micros(50);
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub(crate) partition: PartitionId,
    pub(crate) from: CoreId,
    pub(crate) to: CoreId,
}

type Deferred = Box<dyn FnOnce(&Shard)>;

#[derive(Default)]
pub(super) struct Moves {
    held: RefCell<Vec<PartitionId>>,
    /// Each stands for a produce in flight.
    deferred: RefCell<Vec<Deferred>>,
    ended: Notify,
    /// Has a clone for each share of a request that began here since the last hand-over did.
    visits: RefCell<Rc<()>>,
    /// The same for earlier ones that had not ended by then.
    earlier_visits: RefCell<Vec<Rc<()>>>,
}

/// For requests.
impl Shard {
    pub(crate) fn is_moving(&self, partition: PartitionId) -> bool {
        self.moves.held.borrow().contains(&partition)
    }

    /// Runs `job` once the moves under way have ended, before any later request is routed.
    pub(crate) fn after_moves(&self, job: impl FnOnce(&Shard) + 'static) {
        self.moves.deferred.borrow_mut().push(Box::new(job));
    }

    /// Returns whether it had to wait, after which any route may be out of date.
    pub(crate) async fn await_moves(
        &self,
        partitions: impl Iterator<Item = PartitionId> + Clone,
    ) -> bool {
        let mut has_waited = false;
        while !self.moves.held.borrow().is_empty()
            && partitions.clone().any(|partition| self.is_moving(partition))
        {
            self.moves.ended.notified().await;
            has_waited = true;
        }
        has_waited
    }

    /// Where a partition is now. For one that is gone, this core will give the error.
    pub(crate) fn route_to(&self, partition: PartitionId) -> Route {
        self.with_view(|view| view.topic_with_id(partition.topic)?.route(partition.index))
            .unwrap_or(Route { core: self.core, partition })
    }

    /// No partition leaves this core until `work` has ended, since it may have yet to look one up.
    pub(super) fn visit<Work: Future>(
        &self,
        work: Work,
    ) -> impl Future<Output = Work::Output> + use<Work> {
        let visit = self.moves.visits.borrow().clone();
        async move {
            let _visit = visit;
            work.await
        }
    }
}

/// The steps of a move.
impl Shard {
    /// Ends once the owners have begun all that this core had asked of them before.
    pub(crate) async fn hold(self: Rc<Self>, moves: Arc<[Move]>) {
        self.moves.held.replace(moves.iter().map(|it| it.partition).collect());
        let mut owners: Vec<_> = moves.iter().map(|it| it.from).collect();
        owners.sort();
        owners.dedup();
        let cores = &self.node.cores;
        join_all(owners.into_iter().map(|owner| cores.ask(&self.io, owner, |_| async {}))).await;
    }

    /// Returns the moves from this core that have happened.
    pub(crate) async fn hand_over(self: Rc<Self>, moves: Arc<[Move]>) -> Vec<Move> {
        let own: Vec<Move> = moves.iter().copied().filter(|it| it.from == self.core).collect();
        let deadline = self.io.now() + LONGEST_HOLD;
        if own.is_empty() || !self.await_visits(deadline).await {
            return Vec::new();
        }
        let handed = own.into_iter().map(async |it| {
            let (log_dir, parcel) = self.let_go(it.partition, deadline).await?;
            let adopt = move |shard: Rc<Shard>| {
                shard.adopt(log_dir, parcel);
                async {}
            };
            self.node.cores.ask(&self.io, it.to, adopt).await.map(|()| it)
        });
        join_all(handed).await.into_iter().flatten().collect()
    }

    pub(crate) fn end_moves(&self, view: Arc<View>) {
        self.set_view(view);
        self.moves.held.take();
        self.moves.deferred.take().into_iter().for_each(|job| job(self));
        self.moves.ended.notify_all();
    }

    async fn await_visits(&self, deadline: Instant) -> bool {
        let earlier = &self.moves.earlier_visits;
        earlier.borrow_mut().push(self.moves.visits.take());
        let have_ended = || {
            earlier.borrow_mut().retain(|visits| Rc::strong_count(visits) > 1);
            earlier.borrow().is_empty()
        };
        self.look_until(deadline, have_ended).await
    }

    /// A partition leaves only if nothing else refers to it, which rules out any work on it that
    /// is under way. Also returns its place in `log.dirs`.
    async fn let_go(&self, id: PartitionId, deadline: Instant) -> Option<(usize, Parcel)> {
        let mut was_shaken = false;
        let is_free = || {
            let Ok(partition) = self.partition(id) else { return false };
            let is_at_rest = partition.can_move() && partition.come_to_rest();
            if is_at_rest {
                partition.shake_off_holders();
                was_shaken = true;
            }
            // This one, and the core's table.
            is_at_rest && Rc::strong_count(&partition) == 2
        };
        let is_free = self.look_until(deadline, is_free).await;
        let partition = self.partition(id).ok()?;
        if !is_free {
            if was_shaken {
                partition.stay();
            }
            return None;
        }
        let log_dir = partition.log_dir();
        self.partitions.borrow_mut().remove(&id);
        let partition: Partition = Rc::into_inner(partition).expect("nothing else refers to it");
        Some((log_dir, partition.pack()))
    }

    fn adopt(&self, log_dir: usize, parcel: Parcel) {
        let partition = parcel.unpack(self.stores[log_dir].clone());
        self.partitions.borrow_mut().insert(partition.id, Hosted::Online(partition));
        // Its log folder may have failed while no core had it.
        self.storage.replicas_changed.notify_all();
        self.counters.partitions_moved_in.update(|count| count + 1);
    }

    /// Polls, since nothing tells when a reference is dropped. No other task runs after a success.
    async fn look_until(&self, deadline: Instant, mut is_done: impl FnMut() -> bool) -> bool {
        let mut pause = FIRST_LOOK_AFTER;
        while !is_done() {
            if self.io.now() >= deadline {
                return false;
            }
            self.io.sleep(pause).await;
            pause = (pause + pause / 4).min(LOOK_AT_LEAST_EVERY);
        }
        true
    }
}
