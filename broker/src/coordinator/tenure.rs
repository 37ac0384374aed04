//! A loaded machine for the length of one leader epoch: carries out what its decisions ask for.

use std::{cell::RefCell, rc::Rc, time::Duration};

use corelane_protocol::{ErrorCode, LeaderEpoch, Offset};
use corelane_quorum::Image;
use corelane_storage::Disk;
use futures_lite::future;
use rustc_hash::FxHashMap;

use super::{Effects, Machine, Step, Ticket};
use crate::{
    partition::Partition,
    platform::{Instant, ReplyTo, sync::Notify},
    shard::Shard,
};

const APPEND_RETRY: Duration = Duration::from_millis(100);
/// Deadlines that are handled before other work may run.
const TIMERS_PER_SLICE: usize = 32;

pub(crate) struct Coordinator<M: Machine> {
    shard: Rc<Shard>,
    partition: Rc<Partition>,
    epoch: LeaderEpoch,
    commit_timeout: Duration,
    state: RefCell<State<M>>,
    alarm_moved: Notify,
}

struct State<M: Machine> {
    machine: M,
    /// Batches stay here while the partition refuses them, and no decision is made meanwhile.
    effects: Effects<M>,
    /// The newest that the machine has seen.
    image: Image,
    /// Where the log ends.
    end: Offset,
    /// Whether the latest decision wrote a record.
    has_written: bool,
    /// Each stands for a connection that waits.
    parked: FxHashMap<Ticket, ReplyTo<M::Answer>>,
    next_ticket: u64,
    /// When `keep_time` looks again.
    alarm: Option<Instant>,
}

impl<M: Machine> Coordinator<M> {
    pub(super) fn start(
        shard: &Rc<Shard>,
        partition: &Rc<Partition>,
        epoch: LeaderEpoch,
        machine: M,
        end: Offset,
    ) -> Rc<Self> {
        let mut state = State {
            machine,
            effects: Effects::new(),
            image: shard.with_view(|view| view.image.clone()),
            end,
            has_written: false,
            parked: FxHashMap::default(),
            next_ticket: 0,
            alarm: None,
        };
        state.step(shard, M::on_loaded);
        Rc::new(Self {
            shard: shard.clone(),
            partition: partition.clone(),
            epoch,
            commit_timeout: M::topic(&shard.node.config).commit_timeout,
            state: RefCell::new(state),
            alarm_moved: Notify::new(),
        })
    }

    pub(crate) fn shard(&self) -> &Rc<Shard> {
        &self.shard
    }

    /// Whether this node still leads in the epoch that the machine was loaded in.
    pub(crate) fn is_current(&self) -> bool {
        self.partition.leader_epoch() == Some(self.epoch)
    }

    /// For metrics, which may show what is not committed yet.
    pub(crate) fn peek<R>(&self, look: impl FnOnce(&M) -> R) -> R {
        self.with(|state| look(&state.machine))
    }

    /// Decides, and gives the result once all that it rests on is committed. After an error the
    /// decision may still take effect.
    pub(crate) async fn run<R>(
        &self,
        decide: impl FnOnce(&mut M, &mut Step<'_, M>) -> R,
    ) -> Result<R, ErrorCode> {
        let result = self.decide(decide)?;
        self.committed().await.map(|()| result)
    }

    /// Like `run`, for a request that this or a later decision answers by its ticket.
    pub(crate) async fn run_parked(
        &self,
        decide: impl FnOnce(&mut M, &mut Step<'_, M>, Ticket),
    ) -> Result<M::Answer, ErrorCode> {
        let answer = self.park(decide).await?;
        self.committed().await.map(|()| answer)
    }

    /// The first half of `run_parked`.
    pub(crate) async fn park(
        &self,
        decide: impl FnOnce(&mut M, &mut Step<'_, M>, Ticket),
    ) -> Result<M::Answer, ErrorCode> {
        let (reply_to, answer) = self.shard.io.reply();
        let ticket = self.with(|state| {
            state.next_ticket += 1;
            state.parked.insert(Ticket(state.next_ticket), reply_to);
            Ticket(state.next_ticket)
        });
        self.decide(|machine, step| decide(machine, step, ticket))
            .inspect_err(|_| drop(self.with(|state| state.parked.remove(&ticket))))?;
        answer.await.ok_or(ErrorCode::NOT_COORDINATOR)
    }

    /// The first half of `run`. Nobody outside may learn of the result before `committed`.
    pub(crate) fn decide<R>(
        &self,
        decide: impl FnOnce(&mut M, &mut Step<'_, M>) -> R,
    ) -> Result<R, ErrorCode> {
        if !self.is_current() {
            return Err(ErrorCode::NOT_COORDINATOR);
        }
        self.with(|state| {
            self.append(state)?;
            let newer = self.shard.with_view(|view| {
                (view.image.version() != state.image.version()).then(|| view.image.clone())
            });
            if let Some(newer) = newer {
                let older = std::mem::replace(&mut state.image, newer);
                state.step(&self.shard, |machine, step| machine.on_new_image(&older, step));
            }
            let result = state.step(&self.shard, decide);
            state.has_written = !state.effects.batches.is_empty();
            let is_refused = self.append(state).is_err();
            for (ticket, answer) in state.effects.answers.drain(..) {
                if let Some(reply_to) = state.parked.remove(&ticket) {
                    reply_to.send(answer);
                }
            }
            let is_sooner = |next| state.alarm.is_none_or(|alarm| next < alarm);
            if is_refused || state.effects.next_deadline().is_some_and(is_sooner) {
                self.alarm_moved.notify_all();
            }
            Ok(result)
        })
    }

    /// Waits until all that was decided so far is committed in this epoch. A decision that wrote
    /// nothing may rest on what a successor has since changed, so the replicas are asked instead.
    pub(crate) async fn committed(&self) -> Result<(), ErrorCode> {
        let (end, has_written) =
            self.with(|state| self.append(state).map(|()| (state.end, state.has_written)))?;
        let (partition, deadline) = (&self.partition, self.shard.io.now() + self.commit_timeout);
        if !has_written {
            partition.confirm_leadership(self.epoch, deadline).await.map_err(coordinator_error)?;
        }
        partition.committed(end, self.epoch, deadline).await.map_err(coordinator_error)
    }

    /// Runs deadlines and follows the metadata. Never returns.
    pub(super) async fn keep_time(&self) {
        let io = &self.shard.io;
        loop {
            let alarm = match self.run_due_timers() {
                Ok(()) => self.with(|state| state.effects.next_deadline()),
                Err(_) => Some(io.now() + APPEND_RETRY),
            };
            self.with(|state| state.alarm = alarm);
            let changed = future::or(
                self.alarm_moved.notified(),
                self.shard.coordinators.view_changed.notified(),
            );
            match alarm {
                Some(alarm) if alarm <= io.now() => io.pause().await,
                Some(alarm) => drop(io.timeout_at(alarm, changed).await),
                None => changed.await,
            }
        }
    }

    /// Tells the parked requests to look for the new coordinator.
    pub(super) fn resign(&self) {
        self.with(|state| state.parked.clear());
    }

    fn run_due_timers(&self) -> Result<(), ErrorCode> {
        for _ in 0..TIMERS_PER_SLICE {
            if !self.decide(|machine, step| step.run_due_timer(machine))? {
                break;
            }
        }
        self.with(|state| self.append(state))
    }

    fn append(&self, state: &mut State<M>) -> Result<(), ErrorCode> {
        while let Some(batch) = state.effects.batches.front() {
            let appended = self.partition.append_own(batch.clone(), self.epoch);
            state.end = appended.map_err(coordinator_error)?;
            state.effects.batches.pop_front();
        }
        Ok(())
    }

    fn with<R>(&self, f: impl FnOnce(&mut State<M>) -> R) -> R {
        f(&mut self.state.borrow_mut())
    }
}

impl<M: Machine> State<M> {
    fn step<R>(&mut self, shard: &Shard, decide: impl FnOnce(&mut M, &mut Step<'_, M>) -> R) -> R {
        let (now, wall_ms) = (shard.io.now(), shard.io.wall_ms());
        self.effects.step(now, wall_ms, &self.image, |step| decide(&mut self.machine, step))
    }
}

/// Either way, the client looks for the coordinator and tries again.
fn coordinator_error(partition_error: ErrorCode) -> ErrorCode {
    match partition_error {
        ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::FENCED_LEADER_EPOCH
        | ErrorCode::KAFKA_STORAGE_ERROR => ErrorCode::NOT_COORDINATOR,
        _ => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    }
}
