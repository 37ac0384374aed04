//! Measures the cores, and moves partitions off those that are busier or reserved for others.

mod planner;
mod reservations;

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use corelane_storage::{Disk, PartitionId};
use futures_lite::future;
use futures_util::future::join_all;

use self::planner::{MAX_MOVES, Next, Planner, Weights};
pub(super) use self::reservations::Reservations;
use super::{cores::RunningCores, placement::Placement};
use crate::{
    metrics::events,
    platform::{Instant, Io},
    shard::{Move, Shard},
};

const LONGEST_PREPARATION: Duration = Duration::from_secs(5);
const RETRY_MISPLACED: Duration = Duration::from_secs(2);
/// Partitions that are weighed before other work may run.
const SLICE: usize = 1024;

#[cfg(test)]
thread_local!(pub(crate) static MOVES_MADE: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

pub(super) struct Balancer {
    io: Io,
    planner: Planner,
    round_began_at: Instant,
    /// Each core's busy time then.
    busy: Vec<Duration>,
    /// When partitions on the wrong side of a reservation were last tried.
    tried_at: BTreeMap<PartitionId, Instant>,
    ready: Vec<Move>,
}

impl Balancer {
    pub(super) fn new(io: &Io) -> Self {
        let (planner, busy, tried_at, ready) = Default::default();
        Self { io: io.clone(), planner, round_began_at: io.now(), busy, tried_at, ready }
    }

    /// Awaits `work`, unless partitions become ready for `make_moves` first.
    pub(super) async fn during<T>(
        &mut self,
        work: impl Future<Output = T>,
        cores: &RunningCores,
        placement: &Placement,
    ) -> Option<T> {
        let find_moves = async {
            self.ready.clear();
            while self.ready.is_empty() {
                let wanted = self.wanted_moves(cores, placement).await;
                self.ready = self.prepare(wanted, cores).await;
            }
            None
        };
        future::or(async { Some(work.await) }, find_moves).await
    }

    /// No metadata may reach the cores meanwhile.
    pub(super) async fn make_moves(&mut self, cores: &RunningCores, placement: &mut Placement) {
        let (wanted, began) = (std::mem::take(&mut self.ready), self.io.now());
        let made = cores.hand_over(&wanted).await;
        made.iter().for_each(|it| placement.note_move(*it));
        cores.end_moves(placement.view()).await;
        let held = self.io.now() - began;
        for it in &wanted {
            let (name, from, to) = (placement.name_of(it.partition), it.from.0, it.to.0);
            match made.contains(it) {
                true => tracing::info!("moved {name} from core-{from} to core-{to} in {held:.1?}"),
                false => tracing::info!("{name} stays on core-{from} for now, since it is in use"),
            }
        }
        events::PARTITION_MOVES.add(made.len() as u64);
        #[cfg(test)]
        MOVES_MADE.set(MOVES_MADE.get() + made.len());
    }

    async fn wanted_moves(&mut self, cores: &RunningCores, placement: &Placement) -> Vec<Move> {
        let now = self.io.now();
        self.tried_at.retain(|_, at| *at + RETRY_MISPLACED > now);
        let misplaced = placement.misplaced(MAX_MOVES, |id| !self.tried_at.contains_key(&id));
        if !misplaced.is_empty() {
            self.tried_at.extend(misplaced.iter().map(|it| (it.partition, now)));
            return misplaced;
        }
        let settings = placement.view().config.cores.clone();
        let is_on = settings.balance_enable && cores.mailboxes().all().len() > 1;
        let round_ends_at = match is_on {
            true => self.round_began_at + Duration::from_millis(settings.balance_interval_ms),
            false => Instant::MAX,
        };
        let retry_at = self.tried_at.values().min().map(|at| *at + RETRY_MISPLACED);
        self.io.sleep_until(round_ends_at.min(retry_at.unwrap_or(Instant::MAX))).await;
        if self.io.now() < round_ends_at {
            return Vec::new();
        }
        let Some(busy) = self.end_round(cores).await else { return Vec::new() };
        let next = self.planner.observe(busy, settings.balance_gap);
        if next == Next::Wait {
            return Vec::new();
        }
        let weights = cores.on_all(|shard, ()| weigh(shard), ()).await;
        let weights: Vec<_> = weights.into_iter().map(Option::unwrap_or_default).collect();
        match next {
            Next::Plan => {
                self.planner.plan(&weights, settings.balance_gap, |id| placement.cores_for(id))
            }
            _ => Vec::new(),
        }
    }

    /// The share of the round for which each core was busy. The first round has no start.
    async fn end_round(&mut self, cores: &RunningCores) -> Option<Vec<f64>> {
        let busy = cores.on_all(|shard, ()| async move { shard.io.load().busy }, ()).await;
        let busy: Vec<_> = busy.into_iter().map(Option::unwrap_or_default).collect();
        let length = self.io.now() - std::mem::replace(&mut self.round_began_at, self.io.now());
        let before = std::mem::replace(&mut self.busy, busy);
        let used = self.busy.iter().zip(&before).map(|(now, then)| now.saturating_sub(*then));
        (!before.is_empty()).then(|| used.map(|used| used.div_duration_f64(length)).collect())
    }

    /// Keeps the moves whose partitions have little left to write.
    async fn prepare(&self, moves: Vec<Move>, cores: &RunningCores) -> Vec<Move> {
        let deadline = self.io.now() + LONGEST_PREPARATION;
        let prepared = moves.into_iter().map(async |it| {
            let asked = cores.mailboxes().ask(&self.io, it.from, move |shard| async move {
                shard.partition(it.partition).ok()?.prepare_to_move().await.then_some(it)
            });
            self.io.timeout_at(deadline, asked).await.flatten().flatten()
        });
        join_all(prepared).await.into_iter().flatten().collect()
    }
}

/// What a core's partitions have done since the previous call.
async fn weigh(shard: Rc<Shard>) -> Weights {
    let mut weights = Weights::default();
    for slice in shard.online_partitions().chunks(SLICE) {
        for partition in slice {
            let weight = partition.take_weight();
            weights.total += weight;
            if weight > 0 && partition.can_move() {
                weights.heaviest.push((partition.id, weight));
            }
        }
        shard.io.pause().await;
    }
    weights.heaviest.sort_unstable_by_key(|&(id, weight)| (std::cmp::Reverse(weight), id));
    weights.heaviest.truncate(4 * MAX_MOVES);
    weights
}
