//! What handlers ask about the sender of a request.

use std::{net::IpAddr, sync::Arc};

use corelane_protocol::{ApiKey, ErrorCode, TopicId};
use corelane_quorum::{
    Refusal, Topic,
    acl::{Acls, Operation},
};
use rustc_hash::FxHashMap;

use super::Authorizer;
use crate::{
    metrics::events,
    security::{
        Peer, Quoted, Resource,
        policy::{Denial, Policy},
    },
};

const MAX_GRANTS: usize = 1 << 16;
/// Keeps the grants' memory small. Longer names are decided afresh each time.
const MAX_REMEMBERED_NAME_BYTES: usize = 512;

/// What the present ACLs were found to allow on topics that exist, a bit for each operation.
#[derive(Default)]
pub(super) struct Grants {
    by_principal: FxHashMap<Box<str>, FxHashMap<(TopicId, IpAddr), i32>>,
    count: usize,
}

impl Authorizer {
    pub(crate) fn access<'a>(&'a self, peer: &'a Peer, api: ApiKey) -> Access<'a> {
        Access { authorizer: self, peer, api }
    }
}

/// What the sender of one request may do.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    authorizer: &'a Authorizer,
    peer: &'a Peer,
    api: ApiKey,
}

impl Access<'_> {
    pub(crate) fn has_authorizer(self) -> bool {
        self.authorizer.is_on()
    }

    pub(crate) fn acls(self) -> Acls {
        self.authorizer.acls.borrow().clone()
    }

    /// A denial goes to the audit log.
    pub(crate) fn may(self, operation: Operation, resource: Resource<'_>) -> bool {
        let decision = self.decide(operation, resource);
        decision.map_err(|denial| self.record(operation, resource, denial)).is_ok()
    }

    pub(crate) fn is_node(self) -> bool {
        self.may(Operation::ClusterAction, Resource::Cluster)
    }

    /// For filtering a list, or trying one of several rights that would each do.
    pub(crate) fn may_quietly(self, operation: Operation, resource: Resource<'_>) -> bool {
        self.decide(operation, resource).is_ok()
    }

    pub(crate) fn check(
        self,
        operation: Operation,
        resource: Resource<'_>,
    ) -> Result<(), ErrorCode> {
        if self.may(operation, resource) { Ok(()) } else { Err(resource.denial_code()) }
    }

    pub(crate) fn require(
        self,
        operation: Operation,
        resource: Resource<'_>,
    ) -> Result<(), Refusal> {
        self.check(operation, resource)
            .map_err(|code| Refusal::new(code, format!("This needs {operation:?} on {resource}.")))
    }

    /// As [`Self::check`], but remembers what it allowed, since produce and fetch ask again and again.
    #[inline]
    pub(crate) fn check_topic(self, operation: Operation, topic: &Topic) -> Result<(), ErrorCode> {
        if self.has_authorizer() { self.recall_or_check(operation, topic) } else { Ok(()) }
    }

    fn recall_or_check(self, operation: Operation, topic: &Topic) -> Result<(), ErrorCode> {
        let (principal, key) = (self.peer.principal.as_str(), (topic.id, self.peer.address.ip()));
        let mut grants = self.authorizer.grants.borrow_mut();
        let granted = grants.by_principal.get(principal).and_then(|topics| topics.get(&key));
        if granted.is_some_and(|granted| granted & bit(operation) != 0) {
            return Ok(());
        }
        self.check(operation, Resource::Topic(&topic.name))?;
        if grants.count >= MAX_GRANTS {
            *grants = Grants::default();
        }
        if principal.len() <= MAX_REMEMBERED_NAME_BYTES {
            grants.count += 1;
            let topics = grants.by_principal.entry(principal.into()).or_default();
            *topics.entry(key).or_default() |= bit(operation);
        }
        Ok(())
    }

    /// The allowed operations, as replies list them.
    pub(crate) fn operations(self, resource: Resource<'_>) -> i32 {
        let allowed = resource.operations().iter().filter(|it| self.may_quietly(**it, resource));
        allowed.map(|operation| bit(*operation)).sum()
    }

    pub(crate) fn may_write_some_topic(self) -> bool {
        let Authorizer { policy, .. } = self.authorizer;
        policy.as_ref().is_none_or(|policy| {
            self.authorizer.with_acls(|acls| policy.lets_write_some_topic(acls, self.peer))
        })
    }

    /// `None` without an authorizer.
    pub(crate) fn viewer(self) -> Option<Viewer> {
        Some(Viewer { policy: self.authorizer.policy.clone()?, peer: self.peer.clone() })
    }

    fn decide(self, operation: Operation, resource: Resource<'_>) -> Result<(), Denial> {
        let Some(policy) = &self.authorizer.policy else { return Ok(()) };
        self.authorizer.with_acls(|acls| policy.decide(acls, self.peer, operation, resource))
    }

    #[cold]
    fn record(self, operation: Operation, resource: Resource<'_>, denial: Denial) {
        let Self { authorizer, peer, api } = self;
        events::DENIALS.add(1);
        authorizer.audit.note(format_args!(
            "denied {operation:?} on {resource} to {} from {} on {} in {api}: {denial}",
            Quoted(peer.principal.as_str()),
            peer.address.ip().to_canonical(),
            peer.listener,
        ));
    }
}

fn bit(operation: Operation) -> i32 {
    1 << operation.code()
}

/// A peer's rights in a form that can travel to a coordinator's core.
pub(crate) struct Viewer {
    policy: Arc<Policy>,
    peer: Peer,
}

impl Viewer {
    pub(crate) fn sees(&self, acls: &Acls, topic: &str) -> bool {
        let topic = Resource::Topic(topic);
        self.policy.decide(Some(acls), &self.peer, Operation::Describe, topic).is_ok()
    }
}
