//! Carries decided transactions to their end: markers on every partition, then the last record.

use std::{cell::RefCell, rc::Rc, time::Duration};

use corelane_protocol::Str;
use rustc_hash::FxHashMap;

use super::{
    Transactions,
    machine::Ending,
    markers::{self, LONGEST_BACKOFF},
    transaction::Denial,
};
use crate::{
    coordinator::Coordinator,
    platform::{Instant, Io, sync::Notify},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);

/// The requests that wait for an id's transaction to end. Each stands for a connection.
#[derive(Default)]
pub(super) struct Waiting(RefCell<FxHashMap<Str, Rc<Notify>>>);

impl Waiting {
    /// Returns whether it ended in time.
    pub(super) async fn wait(&self, io: &Io, id: &Str, deadline: Instant) -> bool {
        let ended = self.0.borrow_mut().entry(id.clone()).or_default().clone();
        let in_time = io.timeout_at(deadline, ended.notified()).await.is_some();
        drop(ended);
        let mut waiting = self.0.borrow_mut();
        if waiting.get(id).is_some_and(|ended| Rc::strong_count(ended) == 1) {
            waiting.remove(id);
        }
        in_time
    }

    fn wake(&self, id: &str) {
        self.0.borrow().get(id).inspect(|ended| ended.notify_all());
    }
}

/// Its tasks end with the coordinator's tenure. The next coordinator finds their work in the log.
pub(super) fn start_courier(coordinator: &Rc<Coordinator<Transactions>>) {
    let (io, coordinator) = (&coordinator.shard().io, coordinator.clone());
    io.spawn(async move {
        let io = &coordinator.shard().io;
        while coordinator.is_current() {
            let Ok(endings) = coordinator.park(Transactions::take_endings).await else {
                io.sleep(LONGEST_BACKOFF).await;
                continue;
            };
            endings.into_iter().for_each(|ending| io.spawn(finish(coordinator.clone(), ending)));
        }
    });
}

async fn finish(coordinator: Rc<Coordinator<Transactions>>, mut ending: Ending) {
    let shard = coordinator.shard();
    let (mut is_decided, mut unused_id, mut backoff) = (false, None, FIRST_BACKOFF);
    while coordinator.is_current() {
        // Until it is committed, the next coordinator might decide otherwise.
        is_decided = is_decided || coordinator.committed().await.is_ok();
        if is_decided && markers::deliver(shard, &mut ending).await {
            match coordinator.decide(|machine, step| machine.complete(&ending.id, unused_id, step))
            {
                Ok(Err(Denial::NeedsProducerId)) => unused_id = shard.next_producer_id().await.ok(),
                Ok(_) => break,
                Err(_) => {}
            }
        }
        shard.io.sleep(backoff).await;
        backoff = LONGEST_BACKOFF.min(backoff * 2);
    }
    shard.txn.waiting_for_endings.wake(&ending.id);
}
