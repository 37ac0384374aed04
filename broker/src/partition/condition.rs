//! What the state of its log folder means for a partition: room for records, and who should lead.

use std::{rc::Rc, sync::Arc, time::Duration};

use corelane_protocol::{BrokerId, ErrorCode};
use corelane_quorum::{PartitionState, ReplicaCondition, topic_name};
use corelane_storage::folder;

use super::{Health, Partition, State};
use crate::{disks::DirState, platform::Instant, replication::rules};

/// How long the followers' word on their room holds.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Client,
    /// Commits and transaction markers are small, and consumers cannot go on without them.
    Broker,
}

/// A leader has had to refuse records, and has asked its followers whether they have room.
#[derive(Clone, Copy)]
pub(super) struct Handover {
    roll_call: u64,
    ends_at: Instant,
}

impl Partition {
    /// Its place in `log.dirs`.
    pub(crate) fn log_dir(&self) -> usize {
        self.store.place
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.log.with(|log| log.size_bytes())
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.with(|state| state.health == Health::Failed)
    }

    fn has_room(&self, writer: Writer) -> bool {
        match self.store.state() {
            DirState::Online => true,
            state => state == DirState::Low && writer == Writer::Broker,
        }
    }

    pub(super) fn has_room_to_follow(&self) -> bool {
        let is_internal = || {
            folder::parse_name(&self.name).is_some_and(|(topic, _)| topic_name::is_internal(topic))
        };
        self.has_room(Writer::Client) || (self.has_room(Writer::Broker) && is_internal())
    }

    /// Fails only for a leader. Only one that has records to refuse gives up the lead.
    pub(super) fn check_room(
        self: &Rc<Self>,
        state: &mut State,
        writer: Writer,
    ) -> Result<(), ErrorCode> {
        if (self.has_room(writer) && state.health != Health::CannotWrite)
            || state.check_leader(None).is_err()
        {
            return Ok(());
        }
        self.seek_successor(state);
        Err(ErrorCode::KAFKA_STORAGE_ERROR)
    }

    pub(super) fn seek_successor(self: &Rc<Self>, state: &mut State) {
        self.end_stale_handover(state);
        if !state.followers().is_empty() && !state.seeks_successor() {
            let (roll_call, ends_at) =
                (self.call_the_roll(state), self.io().now() + HANDOVER_PATIENCE);
            if let Some(leadership) = &mut state.leadership {
                leadership.handover = Some(Handover { roll_call, ends_at });
            }
        }
    }

    fn end_stale_handover(&self, state: &mut State) {
        if let Some(leadership) = &mut state.leadership {
            leadership.handover.take_if(|handover| handover.ends_at <= self.io().now());
        }
    }

    /// The ISR to propose in order to give up the lead. Empty if this node should keep it.
    pub(super) fn successors(&self, state: &mut State) -> Vec<BrokerId> {
        self.end_stale_handover(state);
        let Some(leadership) = &state.leadership else { return Vec::new() };
        let Some(handover) = leadership.handover else { return Vec::new() };
        let members = leadership.followers.iter().map(|follower| &follower.progress).filter(|it| {
            state.assignment.isr.contains(&it.id) && !it.is_lagging(self.max_lag(), self.io().now())
        });
        rules::successors(handover.roll_call, state.unstored.stored_end(), members)
    }

    /// What the controller should know of this replica, and what it has decided so far.
    pub(crate) fn condition(&self) -> (ReplicaCondition, Arc<PartitionState>) {
        self.with(|state| {
            if self.store.state() == DirState::Failed {
                self.fail(state);
            } else if !self.store.state().is_usable() {
                // Answers leave in order, so a write that hangs would hold up other folders' too.
                state.fail_waiters(ErrorCode::KAFKA_STORAGE_ERROR);
            }
            let condition = match state.health {
                Health::Failed => ReplicaCondition::Failed,
                _ if self.store.state().is_usable() => ReplicaCondition::Online,
                _ => ReplicaCondition::Offline,
            };
            (condition, state.assignment.clone())
        })
    }

    /// Stops serving until the node restarts. Returns whether that is news.
    pub(super) fn fail(&self, state: &mut State) -> bool {
        let was_serving = matches!(state.health, Health::Good | Health::CannotWrite);
        if was_serving {
            state.health = Health::Failed;
            state.fail_waiters(ErrorCode::KAFKA_STORAGE_ERROR);
            state.wake_watches();
            self.role_changed.notify_all();
            self.store.core.replicas_changed.notify_all();
        }
        was_serving
    }
}

impl State {
    pub(super) fn seeks_successor(&self) -> bool {
        self.leadership.as_ref().is_some_and(|leadership| leadership.handover.is_some())
    }
}
