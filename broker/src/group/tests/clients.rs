//! Consumers of `TOPIC` that follow their protocol, one request at a time, and lose some replies.

use std::collections::BTreeSet;

use corelane_protocol::messages::sync_group::SyncGroupRequestAssignment;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// Classic, and gives everything up before it joins.
    Eager,
    /// Classic, and gives up only what its assignment lacks.
    Cooperative,
    Consumer,
}

#[derive(Debug)]
pub(super) struct Reader {
    pub style: Style,
    pub owned: BTreeSet<i32>,
    pub instance_id: Option<Str>,
    member_id: Str,
    generation: i32,
    next: Next,
}

#[derive(Debug)]
enum Next {
    Join,
    AwaitJoin(Ticket),
    Sync(Vec<SyncGroupRequestAssignment>),
    AwaitSync(Ticket),
    /// Takes a step of its own, so that others can get in between.
    Adopt(BTreeSet<i32>),
    Heartbeat,
    /// Says everything, as after a change or a failure.
    FullHeartbeat,
}

impl Reader {
    pub fn new(style: Style, name: String, instance_id: Option<Str>) -> Self {
        let (member_id, next) = match style {
            Style::Consumer => (name.into(), Next::FullHeartbeat),
            _ => (Str::default(), Next::Join),
        };
        Self { style, owned: BTreeSet::new(), instance_id, member_id, generation: 0, next }
    }

    pub fn act(&mut self, rig: &mut Rig, loses_reply: bool) {
        self.next = match std::mem::replace(&mut self.next, Next::Join) {
            Next::Adopt(assigned) => {
                let has_revoked = !self.owned.is_subset(&assigned);
                self.owned = assigned;
                match self.style {
                    Style::Consumer => Next::FullHeartbeat,
                    _ if has_revoked => Next::Join,
                    _ => Next::Heartbeat,
                }
            }
            next if self.style == Style::Consumer => {
                self.consumer_heartbeat(rig, matches!(next, Next::FullHeartbeat), loses_reply)
            }
            next => self.classic_request(next, rig, loses_reply),
        };
    }

    /// Parked requests do not survive a change of coordinator.
    pub fn lose_connection(&mut self) {
        if matches!(self.next, Next::AwaitJoin(_) | Next::AwaitSync(_)) {
            self.next = Next::Join;
        }
    }

    pub fn leave(self, rig: &mut Rig) {
        if self.style == Style::Consumer {
            let member_epoch = if self.instance_id.is_some() { -2 } else { -1 };
            _ = rig
                .consumer_heartbeat(&ConsumerGroupHeartbeatRequest { member_epoch, ..self.bare() });
        } else if self.instance_id.is_none() {
            rig.step(|groups, step| groups.leave(&GROUP, &[self.identity()], step));
        }
    }

    fn identity(&self) -> Identity {
        Identity {
            instance_id: self.instance_id.clone(),
            ..identity(&self.member_id, self.generation)
        }
    }

    fn bare(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: GROUP,
            member_id: self.member_id.clone(),
            member_epoch: self.generation,
            instance_id: self.instance_id.clone(),
            ..Default::default()
        }
    }

    fn consumer_heartbeat(&mut self, rig: &mut Rig, is_full: bool, loses_reply: bool) -> Next {
        let mut request = self.bare();
        if is_full {
            let partitions = self.owned.iter().copied().collect();
            let owned = TopicPartitions { topic_id: rig.topic_id(&TOPIC), partitions };
            request.topic_partitions =
                Some(Vec::from_iter((!self.owned.is_empty()).then_some(owned)));
            (request.rebalance_timeout_ms, request.subscribed_topic_names) =
                (REBALANCE_MS, Some(vec![TOPIC]));
        }
        match rig.consumer_heartbeat(&request) {
            _ if loses_reply => Next::FullHeartbeat,
            Err(ErrorCode::UNRELEASED_INSTANCE_ID) => Next::FullHeartbeat,
            Err(code) => panic!("{self:?} gets {code}"),
            Ok(response) => {
                self.generation = response.member_epoch;
                let topics = response.assignment.map(|assignment| assignment.topic_partitions);
                let assigned =
                    topics.map(|all| all.into_iter().flat_map(|t| t.partitions).collect());
                assigned
                    .filter(|assigned| *assigned != self.owned)
                    .map_or(Next::Heartbeat, Next::Adopt)
            }
        }
    }

    fn classic_request(&mut self, next: Next, rig: &mut Rig, loses_reply: bool) -> Next {
        match next {
            Next::Join => {
                self.owned.retain(|_| self.style == Style::Cooperative);
                let request = JoinGroupRequest {
                    group_instance_id: self.instance_id.clone(),
                    ..join_request(&self.member_id, self.owned.clone())
                };
                Next::AwaitJoin(rig.join(request, 9))
            }
            Next::AwaitJoin(ticket) => match rig.joined(ticket) {
                None => next,
                Some(_) if loses_reply => Next::Join,
                Some(joined) if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED => {
                    self.member_id = joined.member_id;
                    Next::Join
                }
                Some(joined) if joined.error_code != ErrorCode::NONE => {
                    self.recover(joined.error_code)
                }
                Some(joined) => {
                    (self.member_id, self.generation) = (joined.member_id, joined.generation_id);
                    let size = rig.image.topic_named(&TOPIC).unwrap().partitions.len();
                    Next::Sync(assign(&joined.members, size as i32))
                }
            },
            Next::Sync(assignments) => Next::AwaitSync(rig.sync(SyncGroupRequest {
                member_id: self.member_id.clone(),
                group_instance_id: self.instance_id.clone(),
                generation_id: self.generation,
                assignments,
                ..Default::default()
            })),
            Next::AwaitSync(ticket) => match rig.answers.remove(&ticket) {
                None => next,
                Some(_) if loses_reply => Next::Join,
                Some(Answer::Sync(synced)) if synced.error_code == ErrorCode::NONE => {
                    let assigned = ConsumerProtocolAssignment::decode(&synced.assignment).unwrap();
                    Next::Adopt(indexes(assigned.assigned_partitions))
                }
                Some(Answer::Sync(synced)) => self.recover(synced.error_code),
                Some(other) => panic!("a sync is answered with {other:?}"),
            },
            _ => rig.heartbeat(&self.identity()).map_or_else(|code| self.recover(code), |()| next),
        }
    }

    fn recover(&mut self, code: ErrorCode) -> Next {
        match code {
            ErrorCode::REBALANCE_IN_PROGRESS => {}
            ErrorCode::ILLEGAL_GENERATION => self.owned.clear(),
            // The second only if its new id was given by a coordinator that then failed.
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID => {
                (self.member_id, self.owned) = Default::default();
            }
            _ => panic!("{self:?} gets {code}"),
        }
        Next::Join
    }
}

fn indexes(topics: Vec<TopicPartition>) -> BTreeSet<i32> {
    topics.into_iter().flat_map(|topic| topic.partitions).collect()
}

/// Round robin, but a partition that another member owns goes to nobody in this round.
fn assign(members: &[JoinGroupResponseMember], size: i32) -> Vec<SyncGroupRequestAssignment> {
    let owned_by = |member: &JoinGroupResponseMember| {
        indexes(ConsumerProtocolSubscription::decode(&member.metadata).unwrap().owned_partitions)
    };
    let owned: BTreeSet<i32> = members.iter().flat_map(owned_by).collect();
    let assignments = members.iter().zip(0..).map(|(member, place)| {
        let (own, share) = (owned_by(member), (place..size).step_by(members.len()));
        let assigned_partitions = of_topic(share.filter(|p| own.contains(p) || !owned.contains(p)));
        let assignment =
            encoded(&ConsumerProtocolAssignment { assigned_partitions, user_data: None });
        SyncGroupRequestAssignment { member_id: member.member_id.clone(), assignment }
    });
    assignments.collect()
}
