//! What the active controller does unasked: it brings the metadata in line with what it hears.

use corelane_quorum::{
    Broker, Election, Image, LogReport, Request, Transition,
    peer::{Frame, Phase},
};

use super::{
    super::{join::member_of, peers::SESSION},
    ControllerError, Driver,
};

/// A process that is heard this long after another has claimed its id is alive, not an echo.
const PROOF_OF_LIFE_TICKS: u64 = SESSION / 3;

impl Driver {
    pub(super) fn supervise(&mut self) -> Result<(), ControllerError> {
        let image = self.newest_image()?;
        let mut requests = Vec::new();
        for broker in image.brokers() {
            self.probe_if_missing(broker);
            requests.extend(self.transition_of(broker).map(|transition| Request::ChangeBroker {
                broker: broker.id,
                broker_epoch: broker.epoch,
                transition,
            }));
        }
        let reports = self.log_reports();
        requests.extend((!reports.is_empty()).then_some(Request::ElectLongestLogs(reports)));
        requests.extend(self.renewals(&image));
        requests.extend(image.scram().is_provisional().then_some(Request::SettleScram));
        if self.config.auto_leader_rebalance_enable && self.io.now() >= self.rebalance_at {
            self.rebalance_at = self.io.now() + self.config.rebalance_interval();
            let is_cluster = image.brokers().nth(1).is_some();
            let election =
                Request::ElectLeaders { election: Election::Preferred, partitions: None };
            requests.extend(is_cluster.then_some(election));
        }
        for request in requests {
            if let (Some(_), Request::ChangeBroker { broker, transition, .. }) =
                (self.propose(&request), request)
            {
                match transition {
                    Transition::Unfence => tracing::info!("broker {broker} is ready"),
                    Transition::ShutDown => tracing::info!("broker {broker} is shutting down"),
                    Transition::Fence => tracing::info!("broker {broker} is fenced"),
                }
            }
        }
        self.raise_format_level(&image);
        self.turn_away_impostors(&image);
        Ok(())
    }

    fn raise_format_level(&mut self, image: &Image) {
        let running = self.peers.iter().map(|peer| &peer.hello).chain([self.peers.me()]);
        if let Some(level) = image.higher_level(running)
            && self.propose(&Request::RaiseFormatLevel(level)).is_some()
        {
            tracing::info!("every node knows format level {level}, so the cluster rises to it");
        }
    }

    fn probe_if_missing(&mut self, broker: &Broker) {
        let process = broker.incarnation;
        let is_here = process == self.peers.me().incarnation || self.peers.get(process).is_some();
        if let Some(endpoint) = self.config.inter_broker_endpoint(broker)
            && !(is_here || broker.fenced || broker.id == self.config.node_id)
        {
            self.peers.probe(process, endpoint.into());
        }
    }

    fn transition_of(&self, broker: &Broker) -> Option<Transition> {
        let (phase, epoch) = if broker.incarnation == self.peers.me().incarnation {
            // Fencing itself over a failing disk would help nobody.
            (self.published.phase.get(), self.broker.as_ref()?.epoch)
        } else if self.peers.is_gone(broker.incarnation) {
            return (!broker.fenced).then_some(Transition::Fence);
        } else {
            let status = &self.peers.get(broker.incarnation)?.status;
            (status.phase, status.broker_epoch)
        };
        match phase {
            _ if epoch != Some(broker.epoch) => None,
            Phase::Serving if broker.fenced => Some(Transition::Unfence),
            Phase::Failing if !broker.fenced => Some(Transition::Fence),
            Phase::Leaving if !broker.shutting_down => Some(Transition::ShutDown),
            _ => None,
        }
    }

    fn log_reports(&self) -> Vec<LogReport> {
        let (own_logs, own_epoch) =
            (self.published.logs.borrow(), self.broker.as_ref().and_then(|it| it.epoch));
        let peers =
            self.peers.iter().map(|it| (it.hello.id.node, it.status.broker_epoch, &it.status.logs));
        (peers.chain([(self.config.node_id, own_epoch, &*own_logs)]))
            .filter(|(_, _, logs)| !logs.is_empty())
            .filter_map(|(broker, epoch, logs)| {
                Some(LogReport { broker, broker_epoch: epoch?, logs: logs.clone() })
            })
            .collect()
    }

    /// For the controllers whose seat in the quorum is not as they would have it.
    fn renewals(&self, image: &Image) -> Vec<Request> {
        let joined = self.peers.iter().filter(|peer| peer.status.position > 0);
        let controllers = joined.map(|peer| &peer.hello).chain([self.peers.me()]);
        let unsettled = controllers.filter(|hello| {
            hello.endpoint.is_some()
                && image.members().iter().any(|member| member.id.node == hello.id.node)
                && !image.members().contains(&member_of(hello))
                && self.holder_of(image, hello.id.node).is_none_or(|it| it == hello.incarnation)
        });
        let renewals = unsettled.map(|hello| Request::RenewMember {
            member: member_of(hello),
            is_caught_up: self.node.matched(hello.id) >= Some(self.node.image().version()),
        });
        renewals.collect()
    }

    fn turn_away_impostors(&self, image: &Image) {
        for peer in self.peers.iter() {
            let holder = self.holder_of(image, peer.hello.id.node);
            let heard_tick = match holder.filter(|holder| *holder != peer.hello.incarnation) {
                Some(holder) => self.peers.get(holder).map_or(self.peers.ticks, |it| it.heard_tick),
                None => continue,
            };
            if heard_tick >= peer.opened_tick + PROOF_OF_LIFE_TICKS {
                peer.send(&Frame::IdInUse);
            }
        }
    }

    /// Each gets one message at a time, and the next when its status shows that it has stored it.
    pub(super) fn feed_observers(&mut self) {
        let mut fed = Vec::new();
        for peer in self.peers.iter() {
            let position = peer.status.position;
            let is_busy = peer.fed.is_some_and(|(reaches, sent_tick)| {
                position < reaches && self.peers.ticks < sent_tick + SESSION
            });
            let is_member = self.members.iter().any(|member| member.id == peer.hello.id);
            if !is_busy
                && !is_member
                && position > 0
                && let Some((message, reaches)) = self.node.feed(peer.hello.id, position)
            {
                peer.send(&Frame::Feed(message));
                fed.push((peer.hello.incarnation, reaches));
            }
        }
        fed.into_iter().for_each(|(peer, reaches)| self.peers.mark_fed(peer, reaches));
    }
}
