//! Access control entries, and the filters that select them.

mod index;

use rkyv::{Archive, Deserialize, Serialize};

pub use self::index::{Acls, Verdict};

/// As a literal resource name or a host, it stands for all.
pub const WILDCARD: &str = "*";
pub const ANY_PRINCIPAL: &str = "User:*";
/// The name of the one resource of the type `Cluster`.
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// Declares an enum whose numbers are Kafka's.
macro_rules! coded {
    ($name:ident { $($variant:ident = $code:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            pub const VALUES: &[Self] = &[$(Self::$variant,)*];

            pub fn from_code(code: i8) -> Option<Self> {
                Self::VALUES.iter().copied().find(|value| value.code() == code)
            }

            pub const fn code(self) -> i8 {
                match self {
                    $(Self::$variant => $code,)*
                }
            }
        }
    };
}

coded!(ResourceType {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
    DelegationToken = 6,
    User = 7,
});

coded!(PatternType {
    Literal = 3,
    Prefixed = 4,
});

coded!(Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
    CreateTokens = 13,
    DescribeTokens = 14,
    TwoPhaseCommit = 15,
});

coded!(Permission {
    Deny = 2,
    Allow = 3,
});

/// Stored, so its fields are frozen. Their order is the one that [`Acls`] searches in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: String,
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// Only what is allowed implies more: denying `Read` does not deny `Describe`.
    fn covers(&self, wanted: Operation) -> bool {
        use Operation::*;
        let implies = matches!(
            (self.operation, wanted),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        self.operation == All
            || self.operation == wanted
            || (implies && self.permission == Permission::Allow)
    }
}

/// `None` lets everything pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct AclFilter {
    pub resource_type: Option<ResourceType>,
    pub pattern_type: Option<PatternType>,
    pub name: Option<String>,
    /// `name` is that of a resource, and selects each pattern that applies to it.
    pub follows_patterns: bool,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

impl AclFilter {
    fn passes_entry(&self, acl: &Acl) -> bool {
        self.pattern_type.is_none_or(|it| it == acl.pattern_type)
            && self.principal.as_ref().is_none_or(|it| *it == acl.principal)
            && self.host.as_ref().is_none_or(|it| *it == acl.host)
            && self.operation.is_none_or(|it| it == acl.operation)
            && self.permission.is_none_or(|it| it == acl.permission)
    }
}
