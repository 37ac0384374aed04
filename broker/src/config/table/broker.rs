//! The broker's own settings. Its defaults for topics are in `topic.rs`.

use std::path::PathBuf;

use corelane_protocol::BrokerId;

use crate::{
    config::{
        Address, Listener, Role, Voter,
        address::SECURITY_PROTOCOLS,
        cpu_list::MAX_CPUS,
        setting::{ANY_LONG, Kind::*, Setting, int_from},
        values::{Field, Values},
    },
    platform::EngineChoice,
};

const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

/// A row is `"key": kind [, default "value"] [=> field: Type];` under its description.
/// One without a field is read only by the checks in this module's parent.
macro_rules! settings {
    ($($section:literal {$(
        $(#[doc = $doc:literal])+
        $name:literal: $kind:expr $(, default $default:literal)? $(=> $field:ident: $type:ty)?;
    )*})*) => {
        /// The node's checked settings. Each field's meaning is in its row of the table.
        #[derive(Clone, Debug)]
        pub(crate) struct Config {
            $($($(pub $field: $type,)?)*)*
            pub cores: super::cores::CoreSettings,
            pub cleaner: super::cleaner::CleanerSettings,
            pub disks: super::disks::DiskSettings,
            pub access: super::access::AccessSettings,
            pub quotas: super::quotas::QuotaSettings,
            pub admin: super::admin::AdminSettings,
            pub(in crate::config) values: Values,
        }

        impl Config {
            pub(in crate::config) fn read(values: Values) -> Self {
                Self {
                    $($($($field: Field::read($name, values.get($name)),)?)*)*
                    cores: super::cores::CoreSettings::read(&values),
                    cleaner: super::cleaner::CleanerSettings::read(&values),
                    disks: super::disks::DiskSettings::read(&values),
                    access: super::access::AccessSettings::read(&values),
                    quotas: super::quotas::QuotaSettings::read(&values),
                    admin: super::admin::AdminSettings::read(&values),
                    values,
                }
            }
        }

        pub(super) const SECTIONS: &[(&str, &[Setting])] = &[$(($section, &[$(
            Setting::new($name, $kind)$(.or($default))?.doc(concat!($($doc),+)),
        )*]),)*];
    };
}

settings! {
    "Node" {
        /// This node's id. Its data folders remember it.
        "node.id": int_from(0), default "1" => node_id: BrokerId;
        /// The older name of `node.id`. If both are given, they must be equal.
        "broker.id": int_from(-1);
        /// The rack that clients are told this broker is in.
        "broker.rack": Text => broker_rack: Option<String>;
        /// A broker holds partitions and serves clients. A controller can vote in the quorum.
        "process.roles": SomeOf(&["broker", "controller"]), default "broker,controller"
            => process_roles: Vec<Role>;
        /// The controllers that found the cluster, and where every node looks for it.
        "controller.quorum.voters": Voters => controller_quorum_voters: Vec<Voter>;
        /// The same without their ids. It counts only if `controller.quorum.voters` is not given.
        "controller.quorum.bootstrap.servers": Addresses
            => controller_quorum_bootstrap_servers: Vec<Address>;
    }
    "Cores" {
        /// How many cores hold partitions and connections. They may outnumber the CPUs.
        /// By default, one for each of their CPUs, within the cgroup's limit.
        "core.count": Int(1, 1024) => core_count: Option<usize>;
        /// The CPUs that cores are pinned to, in turn. By default, those that the process may use.
        "core.cpus": Cpus => core_cpus: Option<Vec<usize>>;
        /// The controller's CPU. By default, one of its own from four CPUs up, or else a core's.
        "core.controller.cpu": Int(0, MAX_CPUS as i32 - 1) => core_controller_cpu: Option<usize>;
        /// Each core's budget for requests in flight. When it is spent, new requests wait.
        /// Fetches may hold half as much again, and so may unread replies.
        /// `core.<n>.memory.bytes` sets one core.
        "core.memory.bytes": Long(1 << 20), default "67108864";
        /// The size at which a core starts another journal file. It also limits how much of what
        /// the journal holds waits in memory for its segment.
        /// It counts once for each 1,000 partitions in the file, and ten times at most.
        "core.journal.bytes": Long(4096), default "16777216" => core_journal_bytes: u64;
        /// How cores do I/O. `auto` takes io_uring, or epoll with a warning where that is forbidden.
        "io.engine": OneOfAnyCase(&["auto", "uring", "epoll"]), default "auto"
            => io_engine: EngineChoice;
    }
    "Network" {
        /// Where to listen. An empty host is every interface, and port 0 is any free port.
        /// When started without a file, the default is `PLAINTEXT://localhost:9092`.
        "listeners": Listeners, default "PLAINTEXT://:9092" => listeners: Vec<Listener>;
        /// Where clients are told to connect; by default, `listeners`. An empty host is this
        /// machine's name, and port 0 is the port that the listener got.
        "advertised.listeners": Listeners => advertised_listeners: Vec<Listener>;
        /// The listeners that are kept for the controller and serve no clients.
        "controller.listener.names": ListenerNames => controller_listener_names: Vec<String>;
        /// Each listener's protocol.
        "listener.security.protocol.map": ProtocolMap,
            default "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT";
        /// Another way to give `inter.broker.listener.name`, for a listener named as its protocol.
        "security.inter.broker.protocol": OneOfAnyCase(SECURITY_PROTOCOLS), default "PLAINTEXT";
        /// The most client connections that the node holds at once.
        "max.connections": int_from(0), default "2147483647" => max_connections: usize;
        /// A connection that is idle for this long is closed. A negative value means never.
        "connections.max.idle.ms": ANY_LONG, default "600000" => connections_max_idle_ms: i64;
        /// Each socket's send buffer. Unset or -1, the kernel tunes it.
        "socket.send.buffer.bytes": int_from(-1) => socket_send_buffer_bytes: Option<usize>;
        /// Each socket's receive buffer. Unset or -1, the kernel tunes it.
        "socket.receive.buffer.bytes": int_from(-1) => socket_receive_buffer_bytes: Option<usize>;
    }
    "Requests" {
        /// The largest request. A larger one closes its connection.
        "socket.request.max.bytes": int_from(1), default "104857600"
            => socket_request_max_bytes: usize;
        /// The most that the records of one batch may take once decompressed.
        "message.max.inflated.bytes": int_from(1), default "67108864"
            => message_max_inflated_bytes: usize;
        /// The most record bytes in one fetch reply. A larger first batch is still sent.
        "fetch.max.bytes": int_from(1024), default "57671680" => fetch_max_bytes: usize;
        /// The most fetch sessions that the node keeps.
        "max.incremental.fetch.session.cache.slots": int_from(0), default "1000"
            => max_incremental_fetch_session_cache_slots: usize;
        /// The most partitions in one DescribeTopicPartitions reply.
        "max.request.partition.size.limit": int_from(1), default "2000"
            => max_request_partition_size_limit: i32;
        /// How long a partition remembers an idempotent producer after its last batch.
        "producer.id.expiration.ms": int_from(1), default "86400000"
            => producer_id_expiration_ms: i64;
    }
    "Failover" {
        /// How often a node tells the controllers that it is alive; at least three times a session.
        "broker.heartbeat.interval.ms": int_from(1), default "2000" => broker_heartbeat_interval_ms: u64;
        /// A broker or an active controller that stays silent for this long is replaced.
        "broker.session.timeout.ms": int_from(100), default "9000" => broker_session_timeout_ms: u64;
        /// Whether a broker that is told to stop first has others take over its partitions.
        "controlled.shutdown.enable": Bool, default "true" => controlled_shutdown_enable: bool;
        /// Whether partitions go back to their preferred leaders without being asked.
        "auto.leader.rebalance.enable": Bool, default "true" => auto_leader_rebalance_enable: bool;
        /// How often they do.
        "leader.imbalance.check.interval.seconds": Long(1), default "300"
            => leader_imbalance_check_interval_seconds: u64;
    }
    "Replication" {
        /// The listener on which other brokers are reached. By default PLAINTEXT, or the first.
        "inter.broker.listener.name": Text => inter_broker_listener_name: Option<String>;
        /// A follower that has not caught up for this long leaves the in-sync replicas.
        "replica.lag.time.max.ms": Long(1), default "30000" => replica_lag_time_max_ms: i64;
        /// The rack-aware selector sends consumers to an in-sync replica in their `client.rack`.
        "replica.selector.class": OneOf(&[RACK_AWARE_SELECTOR]) => replica_selector_class: Option<String>;
    }
    "Creating and deleting topics" {
        /// Whether a client that asks for an unknown topic may have it created.
        "auto.create.topics.enable": Bool, default "true" => auto_create_topics_enable: bool;
        /// The partitions of a topic whose creator names no count.
        "num.partitions": int_from(1), default "1" => num_partitions: i32;
        /// The replicas of a topic whose creator names no count.
        "default.replication.factor": Int(1, i16::MAX as i32), default "1"
            => default_replication_factor: i16;
        /// Whether topics can be deleted.
        "delete.topic.enable": Bool, default "true" => delete_topic_enable: bool;
    }
    "Groups" {
        /// The group protocols that are served. It must include `classic`. `streams` and `share`
        /// are accepted, but not served.
        "group.coordinator.rebalance.protocols": SomeOf(&["classic", "consumer", "streams", "share"]),
            default "classic,consumer" => group_coordinator_rebalance_protocols: Vec<String>;
        /// The shortest session timeout that a classic member may ask for.
        "group.min.session.timeout.ms": int_from(0), default "6000"
            => group_min_session_timeout_ms: i32;
        /// The longest session timeout that a classic member may ask for.
        "group.max.session.timeout.ms": int_from(0), default "1800000"
            => group_max_session_timeout_ms: i32;
        /// How long an empty classic group waits after each newcomer for another.
        "group.initial.rebalance.delay.ms": int_from(0), default "3000"
            => group_initial_rebalance_delay_ms: i32;
        /// The most members of a classic group. More than 10000 are never allowed.
        "group.max.size": int_from(1), default "2147483647" => group_max_size: usize;
        /// How long a member of the consumer protocol may be silent.
        "group.consumer.session.timeout.ms": int_from(1), default "45000"
            => group_consumer_session_timeout_ms: i32;
        /// How often such a member sends a heartbeat. One that waits for partitions is told at most 500.
        "group.consumer.heartbeat.interval.ms": int_from(1), default "5000"
            => group_consumer_heartbeat_interval_ms: i32;
        /// The shortest `consumer.session.timeout.ms` that one group can be given.
        "group.consumer.min.session.timeout.ms": int_from(1), default "45000"
            => group_consumer_min_session_ms: i32;
        /// The longest `consumer.session.timeout.ms` that one group can be given.
        "group.consumer.max.session.timeout.ms": int_from(1), default "60000"
            => group_consumer_max_session_ms: i32;
        /// The shortest `consumer.heartbeat.interval.ms` that one group can be given.
        "group.consumer.min.heartbeat.interval.ms": int_from(1), default "5000"
            => group_consumer_min_heartbeat_ms: i32;
        /// The longest `consumer.heartbeat.interval.ms` that one group can be given.
        "group.consumer.max.heartbeat.interval.ms": int_from(1), default "15000"
            => group_consumer_max_heartbeat_ms: i32;
        /// The most members of a consumer group. More than 10000 are never allowed.
        "group.consumer.max.size": int_from(1), default "2147483647"
            => group_consumer_max_size: usize;
        /// The assignors that members may choose from. The first is the default.
        "group.consumer.assignors": SomeOf(&["uniform", "range"]), default "uniform,range"
            => group_consumer_assignors: Vec<String>;
        /// In which directions a group with members may change its protocol.
        "group.consumer.migration.policy":
            OneOfAnyCase(&["bidirectional", "upgrade", "downgrade", "disabled"]),
            default "bidirectional" => group_consumer_migration_policy: String;
    }
    "Committed offsets" {
        /// The longest metadata that a commit may carry.
        "offset.metadata.max.bytes": int_from(0), default "4096" => offset_metadata_max_bytes: usize;
        /// How long a group request waits for its records to be replicated.
        "offsets.commit.timeout.ms": int_from(1), default "5000" => offsets_commit_timeout_ms: u64;
        /// How long an offset is kept once no member subscribes to its topic.
        "offsets.retention.minutes": int_from(1), default "10080" => offsets_retention_minutes: i64;
        /// The most groups that one partition of `__consumer_offsets` holds. New ones are refused.
        "offsets.topic.max.groups": int_from(1), default "20000" => offsets_topic_max_groups: usize;
        /// How often expired offsets and unused groups are looked for.
        "offsets.retention.check.interval.ms": Long(1), default "600000"
            => offsets_retention_check_interval_ms: u64;
        /// The partitions that `__consumer_offsets` is created with.
        "offsets.topic.num.partitions": int_from(1), default "50" => offsets_topic_num_partitions: i32;
        /// Its replicas. If this is not set, it gets no more than there are brokers, and gains the rest
        /// as they join. If it is set, groups wait for that many brokers.
        "offsets.topic.replication.factor": Int(1, i16::MAX as i32), default "3"
            => offsets_topic_replication_factor: i16;
        /// The `segment.bytes` that it is created with.
        "offsets.topic.segment.bytes": int_from(1 << 20), default "104857600"
            => offsets_topic_segment_bytes: u64;
    }
    "Transactions" {
        /// The longest `transaction.timeout.ms` that a producer may ask for.
        "transaction.max.timeout.ms": int_from(1), default "900000"
            => transaction_max_timeout_ms: i32;
        /// How long after its timeout a transaction is aborted at the latest.
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": int_from(1), default "10000"
            => transaction_timeout_check_ms: i64;
        /// How long a transactional id is remembered after its last transaction.
        "transactional.id.expiration.ms": int_from(1), default "604800000"
            => transactional_id_expiration_ms: i64;
        /// How long after its expiry a transactional id is forgotten at the latest.
        "transaction.remove.expired.transaction.cleanup.interval.ms": int_from(1), default "3600000"
            => transactional_id_expiry_check_ms: i64;
        /// Whether an old client's first write to a partition is checked with the coordinator.
        /// Without that, a late write can leave a transaction hanging.
        "transaction.partition.verification.enable": Bool, default "true"
            => transaction_partition_verification_enable: bool;
        /// How long a request waits for its producer's last transaction to end, before it gets
        /// `CONCURRENT_TRANSACTIONS`.
        "add.partitions.to.txn.retry.backoff.max.ms": int_from(0), default "100"
            => transaction_ending_wait_ms: i64;
        /// The partitions of `__transaction_state`, which is created on first use.
        "transaction.state.log.num.partitions": int_from(1), default "50"
            => transaction_state_log_num_partitions: i32;
        /// Its replicas. If this is not set, it gets no more than there are brokers. If it is set,
        /// transactions wait for that many brokers.
        "transaction.state.log.replication.factor": Int(1, i16::MAX as i32), default "3"
            => transaction_state_log_replication_factor: i16;
        /// Its `min.insync.replicas`.
        "transaction.state.log.min.isr": int_from(1), default "2"
            => transaction_state_log_min_isr: i32;
        /// Its `segment.bytes`.
        "transaction.state.log.segment.bytes": int_from(1 << 20), default "104857600"
            => transaction_state_log_segment_bytes: u64;
        /// The memory for the transactional ids of one of its partitions, at 300 bytes each plus
        /// their length. When it is used up, new ids are refused.
        "transaction.state.max.bytes": Long(1024), default "16777216"
            => transaction_state_max_bytes: usize;
    }
    "Storage" {
        /// The folders that hold partitions; by default, `log.dir`. Missing ones are created.
        "log.dirs": Paths => log_dirs: Vec<PathBuf>;
        /// Stands in for `log.dirs` where that is not given.
        "log.dir": Paths, default "./corelane-data";
        /// The folder that holds the metadata log; by default, the first of `log.dirs`.
        "metadata.log.dir": Path => metadata_log_dir: PathBuf;
        /// The most that the metadata log grows before the next snapshot.
        "metadata.log.max.record.bytes.between.snapshots": Long(1), default "20971520"
            => metadata_log_max_record_bytes_between_snapshots: u64;
        /// How often retention looks for segments to delete.
        "log.retention.check.interval.ms": Long(1), default "300000"
            => log_retention_check_interval_ms: i64;
        /// How often recovery points are stored. Recovery checks what lies above them.
        "log.flush.offset.checkpoint.interval.ms": int_from(0), default "60000"
            => log_flush_offset_checkpoint_interval_ms: i64;
    }
}
