//! The rules that every change of a partition obeys: who is in sync, who is eligible, who leads.
//!
//! The high watermark stands still while the ISR is below its minimum. So a replica that leaves
//! such an ISR still holds every committed record, and is kept as an eligible leader (the ELR).

use corelane_protocol::{BrokerId, LeaderEpoch};

use crate::{Image, PartitionState};

/// The settings of a topic that elections depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicRules {
    pub min_insync_replicas: usize,
    pub allows_unclean_election: bool,
}

/// A partition's next state, while it is being worked out.
pub(super) struct Change<'a> {
    pub next: PartitionState,
    pub rules: TopicRules,
    /// Raises the leader epoch even if the leader stays.
    pub needs_new_epoch: bool,
    pub image: &'a Image,
    old: &'a PartitionState,
}

impl<'a> Change<'a> {
    pub fn new(image: &'a Image, old: &'a PartitionState, rules: TopicRules) -> Self {
        Self { next: old.clone(), rules, needs_new_epoch: false, old, image }
    }

    pub fn is_active(&self, id: BrokerId) -> bool {
        self.image.broker(id).is_some_and(|broker| broker.is_active())
            && !self.next.offline.contains(&id)
    }

    /// Those who leave go to the ELR, which [`Self::finish`] clears if the ISR is large enough.
    pub fn set_isr(&mut self, isr: Vec<BrokerId>) {
        let next = &mut self.next;
        next.elr.append(&mut next.isr);
        next.elr.retain(|id| !isr.contains(id));
        next.last_known_elr.retain(|id| !isr.contains(id));
        next.isr = isr;
    }

    pub fn leave_isr(&mut self, leaves: impl Fn(BrokerId) -> bool) {
        self.set_isr(self.next.isr.iter().copied().filter(|id| !leaves(*id)).collect());
    }

    /// The replica may have lost records, so it is at best a last resort.
    pub fn distrust(&mut self, id: BrokerId) {
        self.leave_isr(|member| member == id);
        if self.next.elr.contains(&id) {
            self.next.elr.retain(|member| *member != id);
            self.next.last_known_elr.push(id);
        }
    }

    pub fn make_leader(&mut self, id: BrokerId) {
        if !self.next.isr.contains(&id) {
            self.set_isr([&self.next.isr[..], &[id]].concat());
        }
        self.next.leader = Some(id);
    }

    /// Elects a leader if the partition needs one. Gives `None` if nothing has changed.
    pub fn finish(mut self) -> Option<PartitionState> {
        self.complete_reassignment();
        if !self.leader_can_stay() {
            self.elect();
        }
        let mut next = self.next;
        if next.isr.len() >= self.rules.min_insync_replicas.min(next.replicas.len()) {
            next.elr.clear();
            next.last_known_elr.clear();
        }
        // A replica that is dropped deletes its log, so the leader must forget how far it was.
        let lost_a_replica = self.old.replicas.iter().any(|id| !next.replicas.contains(id));
        if self.needs_new_epoch || lost_a_replica || next.leader != self.old.leader {
            next.leader_epoch = LeaderEpoch(self.old.leader_epoch.0 + 1);
        }
        (next != *self.old)
            .then(|| PartitionState { partition_epoch: self.old.partition_epoch + 1, ..next })
    }

    fn leader_can_stay(&self) -> bool {
        let is_unfenced = |id| self.image.broker(id).is_some_and(|broker| !broker.fenced);
        self.next.leader.is_some_and(|id| self.next.isr.contains(&id) && is_unfenced(id))
    }

    fn elect(&mut self) {
        self.next.leader = None;
        if let Some(id) = self.clean_candidate().or_else(|| self.only_last_known()) {
            self.make_leader(id);
        } else if self.rules.allows_unclean_election
            && let Some(id) = self
                .first_active(&self.next.last_known_elr)
                .or_else(|| self.first_active(&self.next.replicas))
        {
            // The new leader's log is the truth from here on, whatever the others hold.
            let next = &mut self.next;
            (next.isr, next.elr, next.last_known_elr) = (vec![id], Vec::new(), Vec::new());
            next.leader = Some(id);
        }
    }

    /// A replica that holds every committed record, and can lead now.
    fn clean_candidate(&self) -> Option<BrokerId> {
        self.first_active(&self.next.isr).or_else(|| self.first_active(&self.next.elr))
    }

    /// With a single last resort there are no logs to compare.
    fn only_last_known(&self) -> Option<BrokerId> {
        match last_resorts(self.image, &self.next)[..] {
            [only] if self.is_active(only) => Some(only),
            _ => None,
        }
    }

    fn first_active(&self, among: &[BrokerId]) -> Option<BrokerId> {
        self.next.replicas.iter().copied().find(|id| among.contains(id) && self.is_active(*id))
    }

    /// Ends once the new replicas are in sync, and enough of those that stay can take over.
    fn complete_reassignment(&mut self) {
        let PartitionState { replicas, isr, adding_replicas, removing_replicas, .. } = &self.next;
        if !self.next.is_reassigning() {
            return;
        }
        let staying: Vec<_> =
            isr.iter().copied().filter(|id| !removing_replicas.contains(id)).collect();
        let needed = self.rules.min_insync_replicas.min(replicas.len() - removing_replicas.len());
        if adding_replicas.iter().all(|id| isr.contains(id))
            && staying.len() >= needed
            && self.first_active(&staying).is_some()
        {
            self.end_reassignment(&removing_replicas.clone());
        }
    }

    pub fn end_reassignment(&mut self, dropped: &[BrokerId]) {
        let next = &mut self.next;
        for list in [&mut next.replicas, &mut next.isr, &mut next.elr, &mut next.last_known_elr] {
            list.retain(|id| !dropped.contains(id));
        }
        next.offline.retain(|id| !dropped.contains(id));
        next.adding_replicas.clear();
        next.removing_replicas.clear();
    }
}

/// The replicas whose logs must be compared, when none is known to hold every committed record.
/// Even one that left the ISR long ago counts: it may have the last copy of what was written before.
/// One that was unregistered is not waited for.
pub fn last_resorts(image: &Image, state: &PartitionState) -> Vec<BrokerId> {
    if !state.isr.is_empty() || !state.elr.is_empty() {
        return Vec::new();
    }
    state.replicas.iter().copied().filter(|id| image.broker(*id).is_some()).collect()
}
