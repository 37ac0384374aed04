//! What the driver tells its own core and its peers of where it stands.

use corelane_quorum::{
    Member,
    peer::{Phase, Status},
};

use super::{super::QuorumStatus, Driver};

impl Driver {
    pub(super) fn publish(&mut self) {
        let image = self.node.image();
        self.peers.admit_users(image.scram());
        self.authorizer.follow(image.acls());
        if self.broker.as_ref().is_some_and(|broker| broker.may_see(image)) {
            self.authorizer.mark_loaded();
        }
        if self.broker.as_ref().is_none_or(|broker| broker.may_see(image)) {
            self.published.publish(image);
        }
        let status = Status {
            cluster_id: Some(image.cluster_id()),
            position: image.version(),
            leading_term: self.node.leads().then(|| self.node.term()),
            phase: self.phase(),
            broker_epoch: self.broker.as_ref().and_then(|broker| broker.epoch),
            logs: self.published.logs.borrow().clone(),
        };
        self.peers.set_status(status);
        self.published.set_has_majority(self.has_majority());
        self.published.quorum.set(self.quorum_status());
    }

    fn quorum_status(&self) -> QuorumStatus {
        let (route, (connected_voters, voters)) = (self.route(), self.count_voters());
        let active = route.and_then(|(_, leader)| match leader {
            Some(peer) => self.peers.get(peer).map(|peer| peer.hello.id.node),
            None => Some(self.config.node_id),
        });
        let term = route.map_or(self.node.term(), |(term, _)| term);
        let committed = self.node.image().version();
        QuorumStatus { active, term, voters, connected_voters, committed }
    }

    fn phase(&self) -> Phase {
        match self.published.phase.get() {
            Phase::Serving if self.storing.is_failing => Phase::Failing,
            phase => phase,
        }
    }

    /// Whether enough voters are connected to decide anything.
    pub(super) fn has_majority(&self) -> bool {
        let (connected, all) = self.count_voters();
        connected * 2 > all
    }

    /// Those that are connected, and all.
    fn count_voters(&self) -> (usize, usize) {
        let voters = || self.members.iter().filter(|member| member.votes);
        let is_here = |voter: &&Member| {
            voter.id == self.peers.me().id
                || self.peers.find(|hello| hello.id == voter.id).is_some()
        };
        (voters().filter(is_here).count(), voters().count())
    }
}
