//! The APIs of Kafka 4.1.

use std::fmt;

/// Says which API a request belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiKey(pub i16);

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.0)
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

const NEVER: i16 = i16::MAX;

macro_rules! api_keys {
    ($($name:ident = $key:literal, flexible $flexible:expr;)*) => {
        impl ApiKey {
            $(pub const $name: Self = Self($key);)*

            pub fn name(self) -> &'static str {
                match self.0 {
                    $($key => stringify!($name),)*
                    _ => "UNRECOGNIZED",
                }
            }

            /// The first version with compact lengths and tagged fields; `i16::MAX` if there is
            /// none, or if the key is unknown.
            pub const fn first_flexible(self) -> i16 {
                match self.0 {
                    $($key => $flexible,)*
                    _ => NEVER,
                }
            }
        }
    };
}

api_keys! {
    PRODUCE = 0, flexible 9;
    FETCH = 1, flexible 12;
    LIST_OFFSETS = 2, flexible 6;
    METADATA = 3, flexible 9;
    OFFSET_COMMIT = 8, flexible 8;
    OFFSET_FETCH = 9, flexible 6;
    FIND_COORDINATOR = 10, flexible 3;
    JOIN_GROUP = 11, flexible 6;
    HEARTBEAT = 12, flexible 4;
    LEAVE_GROUP = 13, flexible 4;
    SYNC_GROUP = 14, flexible 4;
    DESCRIBE_GROUPS = 15, flexible 5;
    LIST_GROUPS = 16, flexible 3;
    SASL_HANDSHAKE = 17, flexible NEVER;
    API_VERSIONS = 18, flexible 3;
    CREATE_TOPICS = 19, flexible 5;
    DELETE_TOPICS = 20, flexible 4;
    DELETE_RECORDS = 21, flexible 2;
    INIT_PRODUCER_ID = 22, flexible 2;
    OFFSET_FOR_LEADER_EPOCH = 23, flexible 4;
    ADD_PARTITIONS_TO_TXN = 24, flexible 3;
    ADD_OFFSETS_TO_TXN = 25, flexible 3;
    END_TXN = 26, flexible 3;
    WRITE_TXN_MARKERS = 27, flexible 1;
    TXN_OFFSET_COMMIT = 28, flexible 3;
    DESCRIBE_ACLS = 29, flexible 2;
    CREATE_ACLS = 30, flexible 2;
    DELETE_ACLS = 31, flexible 2;
    DESCRIBE_CONFIGS = 32, flexible 4;
    ALTER_CONFIGS = 33, flexible 2;
    ALTER_REPLICA_LOG_DIRS = 34, flexible 2;
    DESCRIBE_LOG_DIRS = 35, flexible 2;
    SASL_AUTHENTICATE = 36, flexible 2;
    CREATE_PARTITIONS = 37, flexible 2;
    CREATE_DELEGATION_TOKEN = 38, flexible 2;
    RENEW_DELEGATION_TOKEN = 39, flexible 2;
    EXPIRE_DELEGATION_TOKEN = 40, flexible 2;
    DESCRIBE_DELEGATION_TOKEN = 41, flexible 2;
    DELETE_GROUPS = 42, flexible 2;
    ELECT_LEADERS = 43, flexible 2;
    INCREMENTAL_ALTER_CONFIGS = 44, flexible 1;
    ALTER_PARTITION_REASSIGNMENTS = 45, flexible 0;
    LIST_PARTITION_REASSIGNMENTS = 46, flexible 0;
    OFFSET_DELETE = 47, flexible NEVER;
    DESCRIBE_CLIENT_QUOTAS = 48, flexible 1;
    ALTER_CLIENT_QUOTAS = 49, flexible 1;
    DESCRIBE_USER_SCRAM_CREDENTIALS = 50, flexible 0;
    ALTER_USER_SCRAM_CREDENTIALS = 51, flexible 0;
    VOTE = 52, flexible 0;
    BEGIN_QUORUM_EPOCH = 53, flexible 1;
    END_QUORUM_EPOCH = 54, flexible 1;
    DESCRIBE_QUORUM = 55, flexible 0;
    ALTER_PARTITION = 56, flexible 0;
    UPDATE_FEATURES = 57, flexible 0;
    ENVELOPE = 58, flexible 0;
    FETCH_SNAPSHOT = 59, flexible 0;
    DESCRIBE_CLUSTER = 60, flexible 0;
    DESCRIBE_PRODUCERS = 61, flexible 0;
    BROKER_REGISTRATION = 62, flexible 0;
    BROKER_HEARTBEAT = 63, flexible 0;
    UNREGISTER_BROKER = 64, flexible 0;
    DESCRIBE_TRANSACTIONS = 65, flexible 0;
    LIST_TRANSACTIONS = 66, flexible 0;
    ALLOCATE_PRODUCER_IDS = 67, flexible 0;
    CONSUMER_GROUP_HEARTBEAT = 68, flexible 0;
    CONSUMER_GROUP_DESCRIBE = 69, flexible 0;
    CONTROLLER_REGISTRATION = 70, flexible 0;
    GET_TELEMETRY_SUBSCRIPTIONS = 71, flexible 0;
    PUSH_TELEMETRY = 72, flexible 0;
    ASSIGN_REPLICAS_TO_DIRS = 73, flexible 0;
    LIST_CONFIG_RESOURCES = 74, flexible 0;
    DESCRIBE_TOPIC_PARTITIONS = 75, flexible 0;
    SHARE_GROUP_HEARTBEAT = 76, flexible 0;
    SHARE_GROUP_DESCRIBE = 77, flexible 0;
    SHARE_FETCH = 78, flexible 0;
    SHARE_ACKNOWLEDGE = 79, flexible 0;
    ADD_RAFT_VOTER = 80, flexible 0;
    REMOVE_RAFT_VOTER = 81, flexible 0;
    UPDATE_RAFT_VOTER = 82, flexible 0;
    INITIALIZE_SHARE_GROUP_STATE = 83, flexible 0;
    READ_SHARE_GROUP_STATE = 84, flexible 0;
    WRITE_SHARE_GROUP_STATE = 85, flexible 0;
    DELETE_SHARE_GROUP_STATE = 86, flexible 0;
    READ_SHARE_GROUP_STATE_SUMMARY = 87, flexible 0;
    STREAMS_GROUP_HEARTBEAT = 88, flexible 0;
    STREAMS_GROUP_DESCRIBE = 89, flexible 0;
    DESCRIBE_SHARE_GROUP_OFFSETS = 90, flexible 0;
    ALTER_SHARE_GROUP_OFFSETS = 91, flexible 0;
    DELETE_SHARE_GROUP_OFFSETS = 92, flexible 0;
}
