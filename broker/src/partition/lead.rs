//! A partition as a leader: it finds where each follower stands, and sends it what it lacks.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{BrokerId, Offset, batch::Batch};

use super::{Partition, State, condition::Handover};
use crate::{
    platform::Instant,
    replication::{
        Link, Origin,
        rules::{self, Progress},
        wire::{Compaction, Order, Position, Push, Status},
    },
};

const FIRST_RETRY: Duration = Duration::from_millis(2);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);

pub(super) struct Leadership {
    /// The end of the log when this epoch began.
    pub(super) epoch_start: Offset,
    /// A client may have been told that all before it is deleted, so no follower joins with more.
    pub(super) deleted_before: Offset,
    pub(super) followers: Vec<Follower>,
    pub(super) handover: Option<Handover>,
    /// No ISR change may be proposed before then. `None` while one is under way.
    pub(super) may_propose_at: Option<Instant>,
}

pub(super) struct Follower {
    pub(super) progress: Progress,
    pub(super) link: Rc<Link>,
    pub(super) attempt: u64,
    pub(super) stage: Stage,
    retry_after: Duration,
    told_high_watermark: Offset,
    told_roll_call: u64,
    told_start: Offset,
    told_compaction: Compaction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Disconnected,
    RetryAt(Instant),
    Asked,
    /// Gets each batch as it is appended. Holds where its log will end once all sent has arrived.
    Live(Position),
    /// Waits to be fed from the log, from there on.
    Behind(Position),
}

impl Follower {
    pub(super) fn retry_at(&self) -> Option<Instant> {
        if let Stage::RetryAt(at) = self.stage { Some(at) } else { None }
    }
}

impl State {
    pub(super) fn followers(&mut self) -> &mut [Follower] {
        self.leadership.as_mut().map_or(&mut [], |leadership| &mut leadership.followers)
    }
}

impl Partition {
    /// Makes the followers those of the assignment.
    pub(super) fn enlist_followers(self: &Rc<Self>, state: &mut State) {
        let Some(Leadership { followers, .. }) = &mut state.leadership else { return };
        let replicas = &state.assignment.replicas;
        followers
            .extract_if(.., |follower| !replicas.contains(&follower.progress.id))
            .for_each(|gone| gone.link.leave(self.id));
        for &id in replicas.iter().filter(|id| **id != self.store.core.config.node_id) {
            if followers.iter().all(|follower| follower.progress.id != id) {
                // Any core will do at first: it names the right one.
                followers.push(self.new_follower(id, 0));
            }
        }
    }

    pub(super) fn new_follower(self: &Rc<Self>, id: BrokerId, core: u32) -> Follower {
        let link = self.replicator().link(id, core);
        link.join(self);
        Follower {
            progress: Progress::new(id, self.log_position().1, self.io().now()),
            link,
            attempt: self.replicator().next_attempt(),
            stage: Stage::RetryAt(self.io().now()),
            retry_after: FIRST_RETRY,
            told_high_watermark: Offset(0),
            told_roll_call: 0,
            told_start: Offset(0),
            told_compaction: Compaction::default(),
        }
    }

    pub(super) fn resign(&self, state: &mut State) {
        for follower in
            state.leadership.take().into_iter().flat_map(|leadership| leadership.followers)
        {
            follower.link.leave(self.id);
        }
    }

    fn send(self: &Rc<Self>, state: &mut State, place: usize, order: Order, batches: &[Batch]) {
        let record_bytes = batches.iter().map(|batch| batch.header.size() as u32).sum();
        let start = self.log.with(|log| log.start_offset());
        let push = Push {
            topic: self.id.topic.0,
            index: self.id.index,
            leader_epoch: state.assignment.leader_epoch.0,
            log_start: start.0,
            order,
            record_bytes,
        };
        let roll_call = state.roll_call;
        let follower = &mut state.followers()[place];
        (follower.told_roll_call, follower.told_start) = (roll_call, start);
        follower.link.push(push, batches, self.origin(follower));
    }

    fn origin(self: &Rc<Self>, follower: &Follower) -> Origin {
        let (attempt, roll_call) = (follower.attempt, follower.told_roll_call);
        Origin { partition: self.clone(), attempt, roll_call }
    }

    /// Returns where the follower's log will end.
    pub(super) fn send_batches(
        self: &Rc<Self>,
        state: &mut State,
        place: usize,
        expected: Position,
        batches: &[Batch],
    ) -> Position {
        state.followers()[place].told_high_watermark = state.high_watermark;
        self.send(
            state,
            place,
            Order::Append { expected, high_watermark: state.high_watermark.0 },
            batches,
        );
        batches.last().map_or(expected, |Batch { header, .. }| Position {
            end: header.next_offset().0,
            last_epoch: header.leader_epoch.0,
        })
    }

    /// Starts over with a follower. Answers to earlier pushes no longer count.
    pub(super) fn ask(self: &Rc<Self>, state: &mut State, place: usize, order: Order) {
        self.wake_by(state, self.io().now() + self.max_lag());
        let follower = &mut state.followers()[place];
        follower.attempt = self.replicator().next_attempt();
        follower.progress.lost_touch(false, self.io().now());
        follower.stage = Stage::Disconnected;
        if let Some(broker_epoch) = follower.link.connected() {
            (follower.stage, follower.progress.broker_epoch) = (Stage::Asked, broker_epoch);
            self.send(state, place, order, &[]);
        }
    }

    /// Sends a batch that has just been appended to the followers that have all before it.
    pub(super) fn replicate(self: &Rc<Self>, state: &mut State, batch: &Batch) {
        for place in 0..state.followers().len() {
            let follower = &mut state.followers()[place];
            follower.progress.leader_appended(batch.header.next_offset(), self.io().now());
            match follower.stage {
                Stage::Live(at) if follower.link.has_room() => {
                    let at = self.send_batches(state, place, at, std::slice::from_ref(batch));
                    state.followers()[place].stage = Stage::Live(at);
                }
                Stage::Live(at) => self.continue_from(follower, at),
                _ => {}
            }
        }
    }

    pub(super) fn continue_from(self: &Rc<Self>, follower: &mut Follower, at: Position) {
        follower.stage = Stage::Live(at);
        if at.end < self.log_position().1.0 {
            follower.stage = Stage::Behind(at);
            follower.link.feed_later(self.origin(follower));
        }
    }

    /// Asks the followers whose pause is over, and tells idle ones what is new.
    pub(super) fn tend_followers(self: &Rc<Self>, state: &mut State) {
        let (now, high_watermark) = (self.io().now(), state.high_watermark);
        let (roll_call, start) = (state.roll_call, self.log.with(|log| log.start_offset()));
        for place in 0..state.followers().len() {
            let follower = &state.followers()[place];
            match follower.stage {
                Stage::RetryAt(at) if at <= now => {
                    self.ask(state, place, Order::Report(self.compaction_news()))
                }
                Stage::Live(at)
                    if (follower.told_high_watermark < high_watermark
                        || follower.told_roll_call < roll_call
                        || follower.told_start < start)
                        && follower.link.has_room() =>
                {
                    self.send_batches(state, place, at, &[]);
                }
                _ => {}
            }
        }
    }

    /// Tells the followers how far compaction has come, and asks those that have not followed yet.
    pub(super) fn compare_compaction(self: &Rc<Self>, state: &mut State) {
        // Any order counts as telling what is new, but this one's answer confirms none of it.
        self.tend_followers(state);
        let (news, clean_end) = (self.compaction_news(), self.log.with(|log| log.clean_end()));
        for place in 0..state.followers().len() {
            let follower = &mut state.followers()[place];
            let is_due =
                follower.told_compaction != news || follower.progress.clean_end < clean_end;
            let is_known = matches!(follower.stage, Stage::Live(_) | Stage::Behind(_));
            if is_due && is_known && follower.link.has_room() {
                follower.told_compaction = news;
                self.send(state, place, Order::Compare(news), &[]);
            }
        }
    }

    pub(crate) fn link_changed(self: &Rc<Self>, link: &Rc<Link>) {
        self.with(|state| {
            if let Some(place) =
                state.followers().iter().position(|follower| Rc::ptr_eq(&follower.link, link))
            {
                self.ask(state, place, Order::Report(self.compaction_news()));
            }
        });
    }

    pub(crate) fn follower_answered(self: &Rc<Self>, origin: &Origin, status: Status) {
        let attempt = origin.attempt;
        self.with(|state| {
            let Some(place) =
                state.followers().iter().position(|follower| follower.attempt == attempt)
            else {
                return;
            };
            let follower = &mut state.followers()[place];
            if matches!(status, Status::Stored { .. } | Status::At(_))
                && follower.progress.answered(origin.roll_call)
            {
                self.roll_changed.notify_all();
            }
            match status {
                Status::Stored { end, start, has_room } => {
                    follower.progress.start = Some(Offset(start));
                    follower.progress.has_room = has_room;
                    self.acknowledge(state, place, Offset(end));
                }
                Status::At(at) => {
                    match self.log.with(|log| {
                        rules::reconcile(at, log.start_offset(), log.end_offset(), |epoch| {
                            log.end_of_epoch(epoch)
                        })
                    }) {
                        Some(order) => {
                            // After a long pause, retention may have passed the new start too.
                            follower.retry_after = FIRST_RETRY;
                            self.ask(state, place, order);
                        }
                        None => {
                            follower.attempt = self.replicator().next_attempt();
                            follower.told_high_watermark = Offset(0);
                            self.continue_from(follower, at);
                            self.acknowledge(state, place, Offset(at.end));
                            self.tell_followers_soon(state);
                        }
                    }
                }
                Status::Compacted(end) => {
                    follower.progress.clean_end = Offset(end);
                    self.agree_on_compaction(state);
                }
                Status::Moved(core) => {
                    follower.link.leave(self.id);
                    follower.link = self.replicator().link(follower.progress.id, core);
                    follower.link.join(self);
                    self.retry_later(state, place, false);
                }
                Status::NotReady | Status::Broken => {
                    self.retry_later(state, place, status == Status::Broken)
                }
            }
        });
    }

    fn acknowledge(self: &Rc<Self>, state: &mut State, place: usize, stored: Offset) {
        let (end, now) = (self.log_position().1, self.io().now());
        let deleted_before = state.leadership.as_ref().map_or(Offset(0), |it| it.deleted_before);
        let follower = &mut state.followers()[place];
        follower.progress.acknowledged(stored.min(end), end, now);
        if stored == end {
            follower.retry_after = FIRST_RETRY;
        }
        let id = follower.progress.id;
        if !follower.progress.has_deleted(deleted_before) {
            // It does not say by itself when its new start has become durable.
            follower.told_start = Offset(0);
            self.tell_followers_soon(state);
        }
        self.settle(state);
        if !state.assignment.isr.contains(&id) || state.seeks_successor() {
            self.review_isr(state);
        }
    }

    pub(super) fn retry_later(self: &Rc<Self>, state: &mut State, place: usize, is_broken: bool) {
        let follower = &mut state.followers()[place];
        let at = self.io().now() + follower.retry_after;
        follower.retry_after = (follower.retry_after * 2).min(SLOWEST_RETRY);
        (follower.stage, follower.attempt) = (Stage::RetryAt(at), self.replicator().next_attempt());
        follower.progress.lost_touch(is_broken, self.io().now());
        self.wake_by(state, at);
    }
}
