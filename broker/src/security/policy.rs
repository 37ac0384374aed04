//! Decides from the ACLs and the settings whether a peer may do something.

use std::{collections::BTreeSet, fmt};

use corelane_protocol::ErrorCode;
use corelane_quorum::acl::{Acls, CLUSTER_NAME, Operation, ResourceType, Verdict};

use super::{Peer, Quoted};
use crate::config::Config;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    fn type_and_name(self) -> (ResourceType, &'a str) {
        match self {
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(name) => (ResourceType::Group, name),
            Self::TransactionalId(name) => (ResourceType::TransactionalId, name),
        }
    }

    pub(super) fn denial_code(self) -> ErrorCode {
        match self {
            Self::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            Self::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Self::Group(_) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            Self::TransactionalId(_) => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        }
    }

    /// Those that replies report on.
    pub(super) fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::Topic(_) => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Self::Group(_) => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::TransactionalId(_) => &[Write, Describe, TwoPhaseCommit],
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (resource_type, name) = self.type_and_name();
        write!(f, "{resource_type:?}:{}", Quoted(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Denial {
    #[error("a DENY ACL matches")]
    ByAcl,
    #[error("no ACL allows it")]
    NotAllowed,
    #[error("until the ACLs are loaded, only super.users may act")]
    NotLoaded,
}

/// The part of the rules that comes from a node's settings.
pub(super) struct Policy {
    super_users: BTreeSet<String>,
    opens_unguarded: bool,
}

impl Policy {
    /// `None` if the node has no authorizer.
    pub(super) fn of(config: &Config) -> Option<Self> {
        config.access.has_authorizer().then(|| Self {
            super_users: config.access.super_users().map(String::from).collect(),
            opens_unguarded: config.access.opens_unguarded,
        })
    }

    /// `acls` is `None` while those at hand may be outdated.
    pub(super) fn decide(
        &self,
        acls: Option<&Acls>,
        peer: &Peer,
        operation: Operation,
        resource: Resource<'_>,
    ) -> Result<(), Denial> {
        if self.super_users.contains(peer.principal.as_str()) {
            return Ok(());
        }
        let (resource_type, name) = resource.type_and_name();
        let who = (peer.principal.as_str(), peer.address.ip());
        match acls.ok_or(Denial::NotLoaded)?.judge(who, operation, resource_type, name) {
            Verdict::Allowed => Ok(()),
            Verdict::Unguarded if self.opens_unguarded => Ok(()),
            Verdict::Unguarded | Verdict::NotAllowed => Err(Denial::NotAllowed),
            Verdict::Denied => Err(Denial::ByAcl),
        }
    }

    pub(super) fn lets_write_some_topic(&self, acls: Option<&Acls>, peer: &Peer) -> bool {
        let who = (peer.principal.as_str(), peer.address.ip());
        // Only a wildcard applies to the empty name, so it stands for a topic without ACLs of its own.
        self.decide(acls, peer, Operation::Write, Resource::Topic("")).is_ok()
            || acls
                .is_some_and(|acls| acls.allow_on_some(who, Operation::Write, ResourceType::Topic))
    }
}

#[cfg(test)]
mod tests {
    use corelane_quorum::acl::{Acl, PatternType, Permission};

    use super::*;
    use crate::security::Principal;

    fn policy(opens_unguarded: bool) -> Policy {
        let text = format!(
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
             super.users=User:CN=a,O=b; User:root;\n\
             allow.everyone.if.no.acl.found={opens_unguarded}"
        );
        Policy::of(&Config::from_text(&text).unwrap()).unwrap()
    }

    fn peer(user: &str) -> Peer {
        let mut peer = Peer::anonymous("A".into(), ([10, 0, 0, 1], 1).into());
        peer.principal = Principal::user(user);
        peer
    }

    fn denying_everyone(name: &str) -> Acls {
        let mut acls = Acls::default();
        acls.insert(Acl {
            resource_type: ResourceType::Topic,
            pattern_type: PatternType::Literal,
            name: name.into(),
            principal: "User:*".into(),
            host: "*".into(),
            operation: Operation::Write,
            permission: Permission::Deny,
        });
        acls
    }

    #[test]
    fn super_users_pass_a_deny_and_need_no_loaded_acls() {
        let (policy, acls) = (policy(true), denying_everyone("t"));
        let write =
            |acls, user| policy.decide(acls, &peer(user), Operation::Write, Resource::Topic("t"));

        for user in ["root", "CN=a,O=b"] {
            assert_eq!((write(Some(&acls), user), write(None, user)), (Ok(()), Ok(())));
        }
        assert_eq!(write(Some(&acls), "CN=a"), Err(Denial::ByAcl));
        assert_eq!(write(None, "CN=a"), Err(Denial::NotLoaded));
    }

    #[test]
    fn a_resource_is_open_by_default_only_while_it_has_no_acl_at_all() {
        let (acls, user) = (denying_everyone("t"), peer("user"));
        let read = |is_open, name| {
            policy(is_open).decide(Some(&acls), &user, Operation::Read, Resource::Topic(name))
        };

        assert_eq!(read(true, "other"), Ok(()));
        assert_eq!(read(true, "t"), Err(Denial::NotAllowed));
        assert_eq!(read(false, "other"), Err(Denial::NotAllowed));
        assert!(policy(true).lets_write_some_topic(Some(&acls), &user));
        assert!(!policy(true).lets_write_some_topic(Some(&denying_everyone("*")), &user));
        assert!(!policy(false).lets_write_some_topic(Some(&acls), &user));
    }
}
