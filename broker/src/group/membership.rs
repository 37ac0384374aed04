//! Leads each request of a member to the protocol that its group runs.

use bytes::Bytes;
use corelane_protocol::{
    ErrorCode, Str,
    messages::{
        consumer_group_heartbeat::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse},
        join_group::{JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse},
        sync_group::{SyncGroupRequest, SyncGroupResponse},
    },
};
use corelane_quorum::Refusal;

use super::{
    Answer, Groups, Step, consumer, detach,
    entry::Kind,
    settings::{MAX_MEMBER_BYTES, Settings},
};
use crate::{coordinator::Ticket, security::Viewer};

const MAX_PROTOCOLS: usize = 64;
const FIRST_JOIN_WITH_ID_ROUND: i16 = 4;
const FIRST_JOIN_THAT_SKIPS_ASSIGNMENT: i16 = 9;

/// Where a request came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    pub id: Str,
    pub host: Str,
}

/// Who a request claims to be from.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub member_id: Str,
    pub instance_id: Option<Str>,
    /// Or the member's epoch.
    pub generation: i32,
}

/// A JoinGroup that shares no memory with its frame.
pub(crate) struct Join {
    pub(super) group: Str,
    /// Empty for a newcomer.
    pub(super) member_id: Str,
    pub(super) instance_id: Option<Str>,
    pub(super) client: Client,
    pub(super) session_timeout_ms: i32,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) protocol_type: Str,
    pub(super) protocols: Vec<JoinGroupRequestProtocol>,
    /// A newcomer first gets an id, and joins with its next request.
    pub(super) needs_id_first: bool,
    pub(super) can_skip_assignment: bool,
}

impl Join {
    pub(crate) fn new(
        request: JoinGroupRequest,
        version: i16,
        client: Client,
    ) -> Result<Self, ErrorCode> {
        if request.protocols.len() > MAX_PROTOCOLS
            || bytes_of(&request.protocols) > MAX_MEMBER_BYTES
        {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        let protocols = request.protocols.iter().map(|protocol| JoinGroupRequestProtocol {
            name: detach(&protocol.name),
            metadata: Bytes::copy_from_slice(&protocol.metadata),
        });
        Ok(Self {
            group: detach(&request.group_id),
            member_id: detach(&request.member_id),
            instance_id: request.group_instance_id.as_deref().map(detach),
            client,
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                ..0 => request.session_timeout_ms,
                given => given,
            },
            protocol_type: detach(&request.protocol_type),
            protocols: protocols.collect(),
            needs_id_first: version >= FIRST_JOIN_WITH_ID_ROUND
                && request.member_id.is_empty()
                && request.group_instance_id.is_none(),
            can_skip_assignment: version >= FIRST_JOIN_THAT_SKIPS_ASSIGNMENT,
        })
    }

    fn check(&self, settings: &Settings) -> Result<(), ErrorCode> {
        if !(settings.min_session_ms..=settings.max_session_ms).contains(&self.session_timeout_ms) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        match self.protocol_type.is_empty() || self.protocols.is_empty() {
            true => Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
            false => Ok(()),
        }
    }
}

pub(super) fn bytes_of(protocols: &[JoinGroupRequestProtocol]) -> usize {
    protocols.iter().map(|protocol| protocol.name.len() + protocol.metadata.len()).sum()
}

impl Answer {
    pub(super) fn join_error(error_code: ErrorCode, member_id: Str) -> Self {
        Self::Join(JoinGroupResponse { error_code, member_id, ..Default::default() })
    }

    pub(super) fn sync_error(error_code: ErrorCode) -> Self {
        Self::Sync(SyncGroupResponse { error_code, ..Default::default() })
    }
}

impl Groups {
    pub(crate) fn join(&mut self, join: Join, ticket: Ticket, step: &mut Step<'_>) {
        let (id, member_id) = (join.group.clone(), join.member_id.clone());
        let joined = join.check(&self.settings).and_then(|()| {
            self.with_group_or_new(&id, step, |group, cx| {
                if matches!(group.kind, Kind::Consumer(_)) && !group.has_members() {
                    if !join.member_id.is_empty() {
                        return Err(ErrorCode::UNKNOWN_MEMBER_ID);
                    }
                    group.erase_membership(cx);
                }
                match &mut group.kind {
                    Kind::Classic(classic) => classic.join(join, ticket, cx),
                    Kind::Consumer(consumer) => consumer.classic_join(join, ticket, cx),
                }
            })?
        });
        match joined {
            Ok(()) => {}
            Err(code @ ErrorCode::GROUP_MAX_SIZE_REACHED) => {
                step.answer(ticket, Answer::join_error(code, Str::default()));
            }
            Err(code) => step.answer(ticket, Answer::join_error(code, member_id)),
        }
    }

    pub(crate) fn sync(&mut self, request: SyncGroupRequest, ticket: Ticket, step: &mut Step<'_>) {
        let member = Identity {
            member_id: request.member_id.clone(),
            instance_id: request.group_instance_id.clone(),
            generation: request.generation_id,
        };
        let synced = self.with_group(&request.group_id, step, |group, cx| match &mut group.kind {
            Kind::Classic(classic) => classic.sync(&member, &request, ticket, cx),
            Kind::Consumer(consumer) => consumer.classic_sync(&member, &request, ticket, cx),
        });
        if let Err(code) = synced.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID)) {
            step.answer(ticket, Answer::sync_error(code));
        }
    }

    pub(crate) fn heartbeat(
        &mut self,
        id: &str,
        member: &Identity,
        step: &mut Step<'_>,
    ) -> Result<(), ErrorCode> {
        let heard = self.with_group(id, step, |group, cx| match &mut group.kind {
            Kind::Classic(classic) => classic.heartbeat(member, cx),
            Kind::Consumer(consumer) => consumer.classic_heartbeat(member, cx),
        });
        heard.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    /// Gives a code for each member. One with an empty id is found by its instance id.
    pub(crate) fn leave(
        &mut self,
        id: &str,
        members: &[Identity],
        step: &mut Step<'_>,
    ) -> Vec<ErrorCode> {
        let left = self.with_group(id, step, |group, cx| match &mut group.kind {
            Kind::Classic(classic) => classic.leave(members, cx),
            Kind::Consumer(consumer) => consumer.classic_leave(members, cx),
        });
        left.unwrap_or_else(|| vec![ErrorCode::UNKNOWN_MEMBER_ID; members.len()])
    }

    pub(crate) fn consumer_heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        version: i16,
        client: Client,
        viewer: Option<&Viewer>,
        step: &mut Step<'_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        consumer::check_heartbeat(request, version, &self.settings)?;
        let id = &request.group_id;
        if request.member_epoch != 0 && !self.groups.contains_key(id) {
            let why = format!("Group {id} not found.");
            return Err(Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, why));
        }
        let heard = self.with_group_or_new(id, step, |group, cx| {
            if request.member_epoch == 0 {
                group.upgrade(request.instance_id.as_deref(), cx)?;
            }
            match &mut group.kind {
                Kind::Consumer(consumer) => consumer.heartbeat(request, client, viewer, cx),
                // Its own removal may be what turned the group classic, and it can join again.
                Kind::Classic(_) => Err(Refusal::new(
                    ErrorCode::UNKNOWN_MEMBER_ID,
                    "The group has only classic members now; join again with epoch 0.",
                )),
            }
        });
        heard.map_err(|code| Refusal::new(code, "The coordinator cannot hold this group."))?
    }
}
