//! When a voter that knows of no leader asks for votes.
//!
//! raft-rs would wait for an election timeout, which is long so that pauses go unpunished. Without
//! a leader there is nothing to protect, and a pre-vote disturbs nobody who has one.

use std::time::Duration;

use corelane_quorum::{MemberId, peer::Phase};

use super::Driver;
use crate::platform::Instant;

/// Lets the other voters notice the same death first.
const HEAD_START: Duration = Duration::from_millis(3);
/// Between one voter's turn and the next one's, so that their votes do not split.
const STAGGER: Duration = Duration::from_millis(40);
const FIRST_PATIENCE: Duration = Duration::from_millis(80);

pub(super) struct Campaign {
    pub at: Option<Instant>,
    /// Doubles with each attempt, until even slow disks can finish an election.
    patience: Duration,
    longest_patience: Duration,
    term: u64,
}

impl Campaign {
    pub fn new(longest_patience: Duration) -> Self {
        Self { at: None, patience: FIRST_PATIENCE, longest_patience, term: 0 }
    }
}

impl Driver {
    pub(super) fn campaign_soon(&mut self, dead: Option<MemberId>) {
        let me = self.peers.me().id;
        let voters = self.node.image().members().iter().filter(|member| member.votes);
        let turn = voters.filter(|voter| voter.id < me && Some(voter.id) != dead).count();
        self.campaign.at = Some(self.io.now() + HEAD_START + STAGGER * turn as u32);
        (self.campaign.patience, self.campaign.term) = (FIRST_PATIENCE, self.node.term());
    }

    pub(super) fn campaign_if_due(&mut self) {
        let (now, campaign) = (self.io.now(), &mut self.campaign);
        if self.node.leader().is_some() || !self.node.votes() {
            (campaign.at, campaign.patience) = (None, FIRST_PATIENCE);
            return;
        }
        // A new term means that an election is under way.
        let is_same_term = std::mem::replace(&mut campaign.term, self.node.term()) == campaign.term;
        match campaign.at.filter(|_| is_same_term) {
            Some(at) if now < at => return,
            Some(_) => {
                if !self.storing.is_writing() {
                    self.node.campaign();
                }
                campaign.patience = campaign.longest_patience.min(campaign.patience * 2);
            }
            None => {}
        }
        let spread = Duration::from_nanos(self.io.random() % campaign.patience.as_nanos() as u64);
        campaign.at = Some(now + campaign.patience / 2 + spread);
    }

    /// Passes the lead to the voter that is furthest along, and says whether there is one.
    pub(super) fn hand_over(&mut self) -> bool {
        let voters = self.node.image().members().iter().filter(|member| member.votes);
        let fit = voters.filter(|voter| {
            let peer = self.peers.find(|hello| hello.id == voter.id);
            peer.is_some_and(|peer| matches!(peer.status.phase, Phase::Starting | Phase::Serving))
        });
        let best = fit.map(|voter| voter.id).max_by_key(|voter| self.node.matched(*voter));
        let successor = best.filter(|_| self.node.leads());
        successor.inspect(|successor| self.node.hand_over(*successor)).is_some()
    }
}
