//! A member's side of the consumer protocol (KIP-848).

use std::collections::BTreeSet;

use corelane_protocol::{ErrorCode, Str, messages::consumer_group_heartbeat::*};

use super::{TIMEOUT_MS, TOPIC, member::Member};
use crate::{platform::Instant, simulation::topics::pick};

const LEAVING: i32 = -1;
const LEAVING_FOR_A_WHILE: i32 = -2;

impl Member<'_> {
    /// `None` if the request may still be under way.
    pub(super) async fn consumer_step(&mut self) -> Option<()> {
        if self.id.is_empty() {
            self.id = format!("member-{}", self.group.stage.new_number()).into();
        }
        if let Some(rest) = self.one_in(2).and_then(|()| self.revoking_to.take()) {
            self.release();
            (self.owned, self.repeats_itself) = (rest, true);
        }
        let (request, asked_at) = (self.next_heartbeat(), self.now());
        self.repeats_itself = true;
        let response = self.link.call(request, |it| it.error_code).await?;
        if response.error_code != ErrorCode::NONE || response.assignment.is_some() {
            tracing::debug!(
                "{}: {} {:?} is told {response:?}",
                self.group.id,
                self.id,
                self.instance
            );
        }
        match response.error_code {
            // Now and then the answer is lost on its last step.
            ErrorCode::NONE if !self.must_join && self.one_in(12).is_some() => {}
            ErrorCode::NONE => self.take_answer(response, asked_at),
            ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID => self.lose_partitions(),
            // The session of the member that had the instance id has yet to end.
            ErrorCode::UNRELEASED_INSTANCE_ID if self.must_join => {}
            ErrorCode::FENCED_INSTANCE_ID => {
                self.lose_partitions();
                self.id = Str::new();
            }
            _ => panic!("member {} of {} is told {response:?}", self.id, self.group.id),
        }
        Some(())
    }

    pub(super) async fn leave_consumer_group(&mut self) -> Option<()> {
        let may_return = self.instance.is_some() && self.one_in(4).is_none();
        let request = self.heartbeat_in(if may_return { LEAVING_FOR_A_WHILE } else { LEAVING });
        tracing::debug!("{}: {} leaves with {}", self.group.id, self.id, request.member_epoch);
        self.link.call(request, |it| it.error_code).await.map(drop)
    }

    fn heartbeat_in(&self, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: self.group.id.clone(),
            member_id: self.id.clone(),
            member_epoch,
            instance_id: self.instance.clone(),
            ..Default::default()
        }
    }

    fn next_heartbeat(&mut self) -> ConsumerGroupHeartbeatRequest {
        let mut request = self.heartbeat_in(if self.must_join { 0 } else { self.epoch });
        if self.must_join {
            let assignor = pick(&mut self.link.client.rng, &[None, Some("uniform"), Some("range")]);
            request.server_assignor = assignor.map(Str::from);
        }
        if self.must_join || self.repeats_itself {
            let partitions = self.owned.iter().copied().collect();
            let topic = TopicPartitions { topic_id: self.topic_id, partitions };
            let topic = Some(topic).filter(|topic| !topic.partitions.is_empty());
            request.rebalance_timeout_ms = TIMEOUT_MS;
            request.subscribed_topic_names = Some(vec![TOPIC.into()]);
            request.topic_partitions = Some(topic.into_iter().collect());
        }
        request
    }

    fn take_answer(&mut self, response: ConsumerGroupHeartbeatResponse, asked_at: Instant) {
        if self.must_join {
            self.withdraw_commits_that_may_pass_again(response.member_epoch);
        }
        (self.epoch, self.must_join, self.repeats_itself) = (response.member_epoch, false, false);
        if let Some(Assignment { topic_partitions: topics }) = response.assignment {
            self.topic_id = topics.first().map_or(self.topic_id, |topic| topic.topic_id);
            let assigned: BTreeSet<_> = topics.into_iter().flat_map(|it| it.partitions).collect();
            if self.owned.is_subset(&assigned) {
                self.repeats_itself = self.owned != assigned;
                (self.owned, self.revoking_to) = (assigned, None);
            } else {
                self.revoking_to = Some(assigned);
            }
        }
        // The rebalance timeout runs from the first demand to revoke, whatever comes after it.
        if self.revoking_to.is_none() {
            self.renew_lease(asked_at);
        }
    }
}
