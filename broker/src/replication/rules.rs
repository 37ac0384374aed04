//! A leader's decisions: how a follower must change its log, what is committed, and who is in sync.

use std::time::Duration;

use corelane_protocol::{BrokerId, LeaderEpoch, Offset};
use corelane_quorum::PartitionState;

use super::wire::{Order, Position};
use crate::platform::Instant;

/// Returns `None` if the follower's log is a prefix of the leader's, as in KIP-101.
pub(crate) fn reconcile(
    follower: Position,
    leader_start: Offset,
    leader_end: Offset,
    end_of_epoch: impl Fn(LeaderEpoch) -> Option<(LeaderEpoch, Offset)>,
) -> Option<Order> {
    let restart = Some(Order::Restart { expected: follower, start: leader_start.0 });
    if follower.last_epoch < 0 {
        // Where an empty log must begin depends on the batches, so feeding it settles that.
        return restart.filter(|_| follower.end > leader_end.0);
    }
    match end_of_epoch(LeaderEpoch(follower.last_epoch)) {
        // The leader no longer has, or never had, any record that both logs could share.
        None => restart,
        Some((_, end)) if end.0.min(follower.end) <= leader_start.0 => restart,
        Some((epoch, end)) if epoch.0 == follower.last_epoch && follower.end <= end.0 => None,
        Some((epoch, end)) => Some(Order::Cut { expected: follower, epoch: epoch.0, end: end.0 }),
    }
}

/// As in Kafka, it cannot be more than the replicas that there are.
pub(crate) fn min_isr(assignment: &PartitionState, configured: i32) -> usize {
    (configured as usize).min(assignment.replicas.len() - assignment.adding_replicas.len())
}

/// While this is false the high watermark stands still. That is what lets replicas outside the ISR
/// stay eligible, so an ELR counts even if the controller's minimum is not this broker's.
pub(crate) fn may_commit(assignment: &PartitionState, configured_min_isr: i32) -> bool {
    assignment.isr.len() >= min_isr(assignment, configured_min_isr) && assignment.elr.is_empty()
}

/// What a leader knows of one follower's log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    pub(crate) id: BrokerId,
    /// `None` until the follower's log is known to agree with the leader's.
    pub(crate) stored: Option<Offset>,
    /// Where its log starts, even after a crash. `None` until it has said so.
    pub(crate) start: Option<Offset>,
    /// How far it has compacted, as said since `stored` was last unknown.
    pub(crate) clean_end: Offset,
    pub(crate) has_room: bool,
    pub(crate) broker_epoch: i64,
    /// An end of the leader's log that the follower has yet to reach, and since when.
    behind: Option<(Offset, Instant)>,
    is_broken: bool,
    /// The latest roll call that it has answered.
    answered: u64,
    /// It was proposed for the ISR, and no later state of the partition has settled that.
    pub(crate) is_proposed: bool,
}

impl Progress {
    pub(crate) fn new(id: BrokerId, leader_end: Offset, now: Instant) -> Self {
        Self {
            id,
            stored: None,
            start: None,
            clean_end: Offset(0),
            has_room: false,
            broker_epoch: -1,
            behind: Some((leader_end, now)),
            is_broken: false,
            answered: 0,
            is_proposed: false,
        }
    }

    pub(crate) fn leader_appended(&mut self, leader_end: Offset, now: Instant) {
        self.behind.get_or_insert((leader_end, now));
    }

    pub(crate) fn acknowledged(&mut self, stored: Offset, leader_end: Offset, now: Instant) {
        (self.stored, self.is_broken) = (Some(stored), false);
        if self.behind.is_none_or(|(target, _)| stored >= target) {
            self.behind = (stored < leader_end).then_some((leader_end, now));
        }
    }

    /// Returns whether that is news.
    pub(crate) fn answered(&mut self, roll_call: u64) -> bool {
        std::mem::replace(&mut self.answered, roll_call) < roll_call
    }

    /// Its next acknowledgement of the whole log ends this, so only silence counts as lag.
    pub(crate) fn called(&mut self, now: Instant) {
        self.behind.get_or_insert((Offset(0), now));
    }

    /// It may come back with less than it had, so nothing more is committed on its word.
    pub(crate) fn lost_touch(&mut self, is_broken: bool, now: Instant) {
        (self.stored, self.start, self.is_broken) = (None, None, self.is_broken || is_broken);
        self.clean_end = Offset(0);
        self.behind.get_or_insert((Offset(0), now));
    }

    /// When it will have lagged for too long, unless it catches up.
    pub(crate) fn deadline(&self, max_lag: Duration) -> Option<Instant> {
        self.behind.map(|(_, since)| since + max_lag)
    }

    pub(crate) fn is_lagging(&self, max_lag: Duration, now: Instant) -> bool {
        self.is_broken || self.deadline(max_lag).is_some_and(|deadline| deadline <= now)
    }

    /// An earlier leader may have committed anything below `epoch_start`.
    pub(crate) fn has_all_committed(&self, high_watermark: Offset, epoch_start: Offset) -> bool {
        self.stored >= Some(high_watermark.max(epoch_start))
    }

    /// Whether it is a member of the committed or the proposed ISR.
    pub(crate) fn counts_in(&self, isr: &[BrokerId]) -> bool {
        self.is_proposed || isr.contains(&self.id)
    }

    /// Whether it could lead without showing a record before `offset`.
    pub(crate) fn has_deleted(&self, offset: Offset) -> bool {
        self.start.unwrap_or(Offset(0)) >= offset
    }
}

/// Whether every member of the committed and the proposed ISR has answered that or a later call.
pub(crate) fn have_answered<'a>(
    roll_call: u64,
    isr: &[BrokerId],
    followers: impl Iterator<Item = &'a Progress>,
) -> bool {
    let mut members = followers.filter(|follower| follower.counts_in(isr));
    members.all(|follower| follower.answered >= roll_call)
}

/// How far the leader and every member of the committed and the proposed ISR have stored the log.
pub(crate) fn replicated_end<'a>(
    own: Offset,
    isr: &[BrokerId],
    followers: impl Iterator<Item = &'a Progress>,
) -> Option<Offset> {
    let mut members = followers.filter(|follower| follower.counts_in(isr));
    members.try_fold(own, |end, follower| Some(end.min(follower.stored?)))
}

/// The members of the ISR that can take over from a leader without room, and lose none of its
/// records. Empty until all that keep up have answered the roll call.
pub(crate) fn successors<'a>(
    roll_call: u64,
    leader_end: Offset,
    members: impl Iterator<Item = &'a Progress> + Clone,
) -> Vec<BrokerId> {
    let is_ready = |it: &Progress| it.answered >= roll_call && it.stored >= Some(leader_end);
    match members.clone().all(is_ready) {
        true => members.filter(|member| member.has_room).map(|member| member.id).collect(),
        false => Vec::new(),
    }
}

/// The lowest start offset of the leader and every member of the committed and the proposed ISR.
pub(crate) fn low_watermark<'a>(
    own: Offset,
    isr: &[BrokerId],
    followers: impl Iterator<Item = &'a Progress>,
) -> Offset {
    let members = followers.filter(|follower| follower.counts_in(isr));
    members.fold(own, |start, follower| start.min(follower.start.unwrap_or(Offset(0))))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAG: Duration = Duration::from_secs(30);

    fn at(seconds: u64) -> Instant {
        Instant::from_nanos(0) + Duration::from_secs(seconds)
    }

    /// The leader holds 10..40: epoch 1 to 20, then epoch 3.
    fn order_for(end: i64, last_epoch: i32) -> Option<Order> {
        reconcile(Position { end, last_epoch }, Offset(10), Offset(40), |epoch| match epoch.0 {
            0 => Some((epoch, Offset(10))),
            1 | 2 => Some((LeaderEpoch(1), Offset(20))),
            3 => Some((epoch, Offset(40))),
            _ => None,
        })
    }

    #[test]
    fn a_prefix_continues_and_a_diverged_log_is_cut_or_restarted() {
        for (end, last_epoch) in [(15, 1), (20, 1), (40, 3), (0, -1), (10, -1), (25, -1)] {
            assert_eq!(order_for(end, last_epoch), None, "{end}");
        }
        for (end, last_epoch) in [(25, 1), (18, 2)] {
            assert!(matches!(
                order_for(end, last_epoch),
                Some(Order::Cut { epoch: 1, end: 20, .. })
            ));
        }
        for (end, last_epoch) in [(50, -1), (10, 1), (30, 0), (30, 4)] {
            assert!(
                matches!(order_for(end, last_epoch), Some(Order::Restart { start: 10, .. })),
                "{end}"
            );
        }
    }

    #[test]
    fn a_follower_that_keeps_up_with_a_moving_end_is_in_sync_and_an_idle_one_too() {
        let mut follower = Progress::new(BrokerId(2), Offset(0), at(0));
        for second in 0..100 {
            follower.leader_appended(Offset(second + 1), at(second as u64));
            follower.acknowledged(Offset(second), Offset(second + 1), at(second as u64));
            assert!(!follower.is_lagging(LAG, at(second as u64)));
        }
        assert!(follower.is_lagging(LAG, at(129)));
        follower.acknowledged(Offset(100), Offset(100), at(129));
        assert!(!follower.is_lagging(LAG, at(10_000)));
    }

    #[test]
    fn a_proposed_member_holds_the_high_watermark_back_like_a_committed_one() {
        let follower = |id, stored: Option<i64>| Progress {
            stored: stored.map(Offset),
            ..Progress::new(BrokerId(id), Offset(0), at(0))
        };
        let mut followers = [follower(2, Some(8)), follower(3, Some(5))];
        let isr = [BrokerId(1), BrokerId(2)];
        assert_eq!(replicated_end(Offset(7), &isr, followers.iter()), Some(Offset(7)));
        followers[1].is_proposed = true;
        assert_eq!(replicated_end(Offset(7), &isr, followers.iter()), Some(Offset(5)));
        followers[0].lost_touch(false, at(0));
        assert_eq!(replicated_end(Offset(7), &isr, followers.iter()), None);
    }
}
