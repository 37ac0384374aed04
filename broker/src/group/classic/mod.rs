//! The classic protocol: members join a generation together, and their leader assigns.
//!
//! Only a finished generation is stored. A rebalance lives in memory, and after a failover the
//! members start it again.

mod join;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use corelane_protocol::{
    ErrorCode, Str,
    messages::{
        describe_groups::{DescribedGroup, DescribedGroupMember},
        join_group::JoinGroupRequestProtocol,
    },
    records::{
        Prefixed,
        consumer_protocol::SubscribedTopics,
        groups::{GroupMetadataValue, MemberMetadata},
    },
};

pub(super) use self::rebalance::{elect_protocol, is_shared};
use super::{Client, Identity, context::Context, instances::Instances, record::Change};
use crate::{coordinator::Ticket, platform::Instant};

pub(super) const CONSUMER_PROTOCOL_TYPE: Str = Str::from_static("consumer");

#[derive(Default)]
pub(super) struct Classic {
    /// Empty until the first member has joined.
    pub protocol_type: Str,
    pub generation: i32,
    pub members: BTreeMap<Str, Member>,
    pub instances: Instances,
    protocol: Option<Str>,
    leader: Option<Str>,
    phase: Phase,
    /// When the stored generation was finished.
    stored_ms: i64,
    /// Ids given to newcomers that have yet to join with them, and until when they may.
    promised_ids: BTreeMap<Str, Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Empty,
    /// The first members wait for more. Each newcomer moves `until`, but not past `limit`.
    Gathering {
        until: Instant,
        limit: Instant,
    },
    /// Waits for all members to join again.
    Joining {
        until: Instant,
    },
    /// Waits for the leader's assignments.
    Syncing,
    Stable,
}

#[derive(Default)]
pub(super) struct Member {
    pub instance_id: Option<Str>,
    pub client: Client,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    /// In order of preference. At least one is shared by all members.
    pub protocols: Vec<JoinGroupRequestProtocol>,
    /// From the stored generation.
    pub assignment: Bytes,
    /// Does not count while a request of the member is parked.
    session_ends: Instant,
    sync_due: Option<Instant>,
    parked_join: Option<Ticket>,
    parked_sync: Option<Ticket>,
}

impl Member {
    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|known| known.name == protocol).map(|known| &known.metadata)
    }

    fn renew_session(&mut self, cx: &mut Context<'_, '_>) {
        self.session_ends = cx.deadline_in(self.session_timeout_ms);
    }

    fn deadline(&self) -> Option<Instant> {
        let is_parked = self.parked_join.or(self.parked_sync).is_some();
        (!is_parked).then(|| self.session_ends.min(self.sync_due.unwrap_or(Instant::MAX)))
    }
}

impl Classic {
    /// What the record cannot say of a member stays: its other protocols, and its session.
    pub fn replay(&mut self, value: GroupMetadataValue) {
        let mut before = std::mem::take(&mut self.members);
        self.instances = Instances::default();
        let name = value.protocol.clone().unwrap_or_default();
        for stored in value.members {
            let mut member = before.remove(&stored.member_id).unwrap_or_default();
            if member.metadata(&name) != Some(&stored.subscription) {
                let (name, metadata) = (name.clone(), stored.subscription);
                member.protocols = vec![JoinGroupRequestProtocol { name, metadata }];
            }
            let member = Member {
                instance_id: stored.group_instance_id,
                client: Client { id: stored.client_id, host: stored.client_host },
                session_timeout_ms: stored.session_timeout,
                rebalance_timeout_ms: stored.rebalance_timeout,
                assignment: stored.assignment,
                ..member
            };
            self.insert(stored.member_id, member);
        }
        (self.protocol_type, self.protocol) = (value.protocol_type, value.protocol);
        (self.generation, self.leader) = (value.generation, value.leader);
        self.stored_ms = value.current_state_timestamp;
        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Stable };
    }

    /// Records the generation as finished, with each member's assignment.
    fn store(&mut self, cx: &mut Context<'_, '_>, assignment: impl Fn(&Str, &Member) -> Bytes) {
        let members = self.members.iter().map(|(id, member)| MemberMetadata {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client.id.clone(),
            client_host: member.client.host.clone(),
            rebalance_timeout: member.rebalance_timeout_ms,
            session_timeout: member.session_timeout_ms,
            subscription: self.chosen_metadata(member),
            assignment: assignment(id, member),
        });
        let value = GroupMetadataValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            current_state_timestamp: cx.step.wall_ms,
            members: members.collect(),
        };
        if let Change::Classic(Some(value)) = cx.write(Change::Classic(Some(value))) {
            self.replay(value);
        }
    }

    /// After a load or a downgrade. A generation without a leader is stored only to be replaced.
    pub fn resume(&mut self, cx: &mut Context<'_, '_>) {
        self.members.values_mut().for_each(|member| member.renew_session(cx));
        let is_too_large = self.members.len() > cx.settings.max_classic_members;
        if self.has_members() && (self.leader.is_none() || is_too_large) {
            self.rebalance(cx);
        }
    }

    fn insert(&mut self, id: Str, member: Member) {
        self.instances.bind(member.instance_id.as_ref(), &id);
        self.members.insert(id, member);
    }

    /// The member, if it is who it claims to be, and in this generation.
    fn current_member(&mut self, claim: &Identity) -> Result<&mut Member, ErrorCode> {
        self.instances.check(&claim.member_id, claim.instance_id.as_deref())?;
        let member = self.members.get_mut(&claim.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        (claim.generation == self.generation).then_some(member).ok_or(ErrorCode::ILLEGAL_GENERATION)
    }

    /// The member's metadata for the generation's protocol, or else for its favourite.
    pub fn chosen_metadata(&self, member: &Member) -> Bytes {
        let chosen = self.protocol.as_ref().and_then(|protocol| member.metadata(protocol));
        chosen
            .or(member.protocols.first().map(|first| &first.metadata))
            .cloned()
            .unwrap_or_default()
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn has_promised_ids(&self) -> bool {
        !self.promised_ids.is_empty()
    }

    pub fn is_untouched(&self) -> bool {
        self.protocol_type.is_empty() && !self.has_promised_ids()
    }

    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type == CONSUMER_PROTOCOL_TYPE
    }

    pub fn is_rebalancing(&self) -> bool {
        !matches!(self.phase, Phase::Empty | Phase::Stable)
    }

    fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining { .. })
    }

    pub fn empty_since_ms(&self) -> Option<i64> {
        (self.phase == Phase::Empty).then_some(self.stored_ms)
    }

    pub fn subscribed_topics(&self) -> Option<BTreeSet<Str>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let subscription = SubscribedTopics::decode(&self.chosen_metadata(member));
            topics.extend(subscription.ok().filter(|_| self.is_of_consumers())?.topics);
        }
        Some(topics)
    }

    pub fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining { .. } => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub fn describe(&self) -> DescribedGroup {
        let is_stable = self.phase == Phase::Stable;
        let members = self.members.iter().map(|(id, member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client.id.clone(),
            client_host: member.client.host.clone(),
            member_metadata: if is_stable { self.chosen_metadata(member) } else { Bytes::new() },
            member_assignment: member.assignment.clone(),
        });
        DescribedGroup {
            group_state: Str::from_static(self.state_name()),
            protocol_type: self.protocol_type.clone(),
            protocol_data: self.protocol.clone().filter(|_| is_stable).unwrap_or_default(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
