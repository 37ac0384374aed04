//! Nodes with an authorizer, and ACLs for them.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::*;

use crate::harness::*;

pub const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

pub const TOPIC_DENIED: i16 = 29;
pub const GROUP_DENIED: i16 = 30;
pub const CLUSTER_DENIED: i16 = 31;

pub const ANY: i8 = 1;
pub const ALL: i8 = 2;
pub const READ: i8 = 3;
pub const WRITE: i8 = 4;
pub const CREATE: i8 = 5;
pub const DELETE: i8 = 6;
pub const ALTER: i8 = 7;
pub const DESCRIBE: i8 = 8;
pub const CLUSTER_ACTION: i8 = 9;
pub const DESCRIBE_CONFIGS: i8 = 10;
pub const ALTER_CONFIGS: i8 = 11;
pub const IDEMPOTENT_WRITE: i8 = 12;

pub const MATCH: i8 = 2;
pub const LITERAL: i8 = 3;
pub const PREFIXED: i8 = 4;
pub const DENY: i8 = 2;
pub const ALLOW: i8 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum On {
    Cluster,
    Topic(String),
    Group(&'static str),
    TransactionalId(&'static str),
}

impl On {
    pub fn topic(topic: &Topic) -> Self {
        Self::Topic(topic.name.clone())
    }

    pub fn denial(&self) -> i16 {
        match self {
            Self::Cluster => CLUSTER_DENIED,
            Self::Topic(_) => TOPIC_DENIED,
            Self::Group(_) => GROUP_DENIED,
            Self::TransactionalId(_) => TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        }
    }
}

pub fn allow(user: &str, operation: i8, on: &On) -> AclCreation {
    let (resource_type, name) = match on {
        On::Topic(name) => (2, name.as_str()),
        On::Group(name) => (3, *name),
        On::Cluster => (4, "kafka-cluster"),
        On::TransactionalId(name) => (5, *name),
    };
    message!(AclCreation {
        resource_type: resource_type,
        resource_name: text(name),
        resource_pattern_type: LITERAL,
        principal: text(&format!("User:{user}")),
        host: text("*"),
        operation: operation,
        permission_type: ALLOW,
    })
}

pub fn deny(user: &str, operation: i8, on: &On) -> AclCreation {
    allow(user, operation, on).with_permission_type(DENY)
}

pub fn delete_everything() -> DeleteAclsFilter {
    message!(DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    })
}

pub fn describe_everything() -> DescribeAclsRequest {
    message!(DescribeAclsRequest {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    })
}

impl Node {
    /// `admin` may do everything, and `alice` and `bob` what ACLs allow. The controller listener
    /// has no logins.
    pub fn with_acls(&mut self) -> &mut Self {
        self.with_sasl(&["alice", "bob"]).with_quick_groups();
        for key in ["replication.factor", "min.isr", "num.partitions"] {
            self.set(&format!("transaction.state.log.{key}"), 1);
        }
        self.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:admin")
    }
}

impl Client {
    #[track_caller]
    pub fn add_acls(&mut self, acls: impl IntoIterator<Item = AclCreation>) {
        let request = CreateAclsRequest::default().with_creations(Vec::from_iter(acls));
        for result in self.call(3, &request).results {
            assert_eq!(result.error_code, NONE, "{result:?}");
        }
    }

    /// Replaces all ACLs.
    #[track_caller]
    pub fn set_acls(&mut self, acls: impl IntoIterator<Item = AclCreation>) {
        let request = DeleteAclsRequest::default().with_filters(vec![delete_everything()]);
        assert_eq!(only(self.call(3, &request).filter_results).error_code, NONE);
        settles("the ACLs are gone", || self.acl_count() == 0);
        let acls = Vec::from_iter(acls);
        self.add_acls(acls.clone());
        settles("the ACLs are in force", || self.acl_count() == acls.len());
    }

    pub fn acl_count(&mut self) -> usize {
        self.call(3, &describe_everything()).resources.iter().map(|it| it.acls.len()).sum()
    }
}
