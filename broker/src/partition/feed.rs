//! A leader's reading of its own log, for a follower that is behind.

use std::{rc::Rc, sync::Arc};

use corelane_protocol::Offset;

use super::{Partition, State, lead::Stage};
use crate::replication::{
    rules::Progress,
    throttle::{Listed, Pace},
    wire::Order,
};

impl Partition {
    /// The limits on feeding a follower. One that commits wait for has none.
    pub(crate) fn paces(&self, attempt: u64) -> Vec<Arc<Pace>> {
        self.with(|state| {
            let follower = state.followers().iter().find(|follower| follower.attempt == attempt);
            let progress = follower.map(|follower| follower.progress);
            let Some(Progress { id, .. }) =
                progress.filter(|it| !it.counts_in(&state.assignment.isr))
            else {
                return Vec::new();
            };
            let (index, me) = (self.id.index, self.store.core.config.node_id);
            let listed = Listed {
                leader: state.config.throttled_leaders.contains(index, me),
                follower: state.config.throttled_followers.contains(index, id),
            };
            self.replicator().throttles.borrow().paces(id, listed)
        })
    }

    /// Sends a follower that is behind its next `max_bytes` from the log. Returns how much it read.
    pub(crate) async fn feed(self: &Rc<Self>, attempt: u64, max_bytes: usize) -> usize {
        let find = |state: &mut State| {
            state.followers().iter().enumerate().find_map(|(place, follower)| {
                match follower.stage {
                    Stage::Behind(at) if follower.attempt == attempt => Some((place, at)),
                    _ => None,
                }
            })
        };
        let Some((_, at)) = self.with(find) else { return 0 };
        let from = match at.last_epoch < 0 {
            true => self.log.with(|log| log.start_offset()).max(Offset(at.end)),
            false => Offset(at.end),
        };
        let batches = self.read_batches(from, max_bytes).await;
        let start =
            batches.iter().flatten().next().map_or(from, |it| it.header.base_offset.min(from));
        let bytes = batches.iter().flatten().map(|batch| batch.header.size()).sum();
        self.with(|state| match (find(state), batches) {
            (None, _) => {}
            // An empty log may end before this log's start, or inside one of its batches.
            (Some((place, at)), Ok(_)) if at.last_epoch < 0 && start.0 != at.end => {
                self.ask(state, place, Order::Restart { expected: at, start: start.0 });
            }
            (Some((place, at)), Ok(batches)) => {
                let at = self.send_batches(state, place, at, &batches);
                self.continue_from(&mut state.followers()[place], at);
            }
            // Retention may have passed it, which its next report will show.
            (Some((place, _)), Err(_)) => self.retry_later(state, place, false),
        });
        bytes
    }
}
