//! A topic's settings, each with the broker keys that give its default.

use corelane_protocol::batch::BatchRules;

use super::{
    BrokerKey,
    Inherits::{FirstOf, From, Nothing},
    TopicSetting,
    ignored::TIERED_STORAGE,
};
use crate::config::{
    ReplicaSet,
    setting::{ANY_LONG, Kind::*, Reason::Because, Setting, int_from},
    topic::TopicValues,
};

/// A row is `"key": kind, default "value", inherits [, no effect: reason] [=> field: Type];`
/// under its description. One with neither a reason nor a field goes into the batch rules.
macro_rules! settings {
    ($(
        $(#[doc = $doc:literal])+
        $name:literal: $kind:expr, default $default:literal, $inherits:expr
            $(, no effect: $reason:expr)? $(=> $field:ident: $type:ty)?;
    )*) => {
        /// The settings that apply to one topic. Each field's meaning is in its row of the table.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct TopicConfig {
            $($(pub $field: $type,)?)*
            pub cleanup_delete: bool,
            pub cleanup_compact: bool,
            pub batch_rules: BatchRules,
            /// Only the broker sets it. It is here so that a change reaches every partition.
            pub producer_id_expiration_ms: i64,
        }

        impl TopicConfig {
            pub(in crate::config) fn read(values: &TopicValues<'_>) -> Self {
                Self {
                    $($($field: values.get($name),)?)*
                    cleanup_delete: values.has_policy("delete"),
                    cleanup_compact: values.has_policy("compact"),
                    batch_rules: values.batch_rules(),
                    producer_id_expiration_ms: values.config.producer_id_expiration_ms,
                }
            }
        }

        pub(super) const ROWS: &[TopicSetting] = &[$(TopicSetting {
            setting: Setting::new($name, $kind)
                .or($default)$(.no_effect($reason))?.doc(concat!($($doc),+)),
            inherits: $inherits,
        },)*];
    };
}

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

const fn time(unit_ms: i64, setting: Setting) -> BrokerKey {
    BrokerKey { setting, unit_ms: Some(unit_ms) }
}

settings! {
    /// The size at which a segment is closed and the next begun.
    "segment.bytes": int_from(1 << 20), default "1073741824", From("log.segment.bytes")
        => segment_bytes: u64;
    /// The age at which a segment is closed, even if it is not full.
    "segment.ms": Long(1), default "604800000", FirstOf(&[
        time(1, Setting::new("log.roll.ms", Long(1))),
        time(HOUR_MS, Setting::new("log.roll.hours", int_from(1)).or("168")),
    ]) => segment_ms: i64;
    /// The most that is taken off a segment's age limit at random, so that not all close at once.
    "segment.jitter.ms": Long(0), default "0", FirstOf(&[
        time(1, Setting::new("log.roll.jitter.ms", Long(0))),
        time(HOUR_MS, Setting::new("log.roll.jitter.hours", int_from(0)).or("0")),
    ]) => segment_jitter_ms: i64;
    /// The size of an index at which its segment is closed.
    "segment.index.bytes": int_from(4), default "10485760", From("log.index.size.max.bytes")
        => segment_index_bytes: usize;
    /// The record bytes between two index entries.
    "index.interval.bytes": int_from(0), default "4096", From("log.index.interval.bytes")
        => index_interval_bytes: u64;

    /// `delete` applies retention. `compact` keeps the newest record of each key, and makes keys required.
    "cleanup.policy": SomeOf(&["compact", "delete"]), default "delete", From("log.cleanup.policy");
    /// A segment is deleted once its newest record is this old. -1 means never.
    "retention.ms": Long(-1), default "604800000", FirstOf(&[
        time(1, Setting::new("log.retention.ms", ANY_LONG)),
        time(MINUTE_MS, Setting::new("log.retention.minutes", int_from(i32::MIN))),
        time(HOUR_MS, Setting::new("log.retention.hours", int_from(i32::MIN)).or("168")),
    ]) => retention_ms: i64;
    /// Old segments are deleted while a partition keeps this much without them. -1 means no limit.
    "retention.bytes": ANY_LONG, default "-1", From("log.retention.bytes") => retention_bytes: i64;

    /// A partition is synced after this many records. At 1, every reply waits for the sync.
    "flush.messages": Long(1), default "9223372036854775807", From("log.flush.interval.messages")
        => flush_messages: i64;
    /// The longest that a record stays unsynced.
    "flush.ms": Long(0), default "9223372036854775807", FirstOf(&[
        time(1, Setting::new("log.flush.interval.ms", Long(0))),
        time(1, Setting::new("log.flush.scheduler.interval.ms", Long(0)).or("9223372036854775807")),
    ]) => flush_ms: i64;
    /// The in-sync replicas that `acks=all` needs.
    "min.insync.replicas": int_from(1), default "1", From("min.insync.replicas")
        => min_insync_replicas: i32;

    /// The largest batch, as it is stored.
    "max.message.bytes": int_from(0), default "1048588", From("message.max.bytes");
    /// The codec that batches are stored in. `producer` keeps them as they were sent.
    "compression.type": OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
        default "producer", From("compression.type");
    /// The level at which the broker recompresses to gzip. -1 is the codec's default.
    "compression.gzip.level": GzipLevel, default "-1", From("compression.gzip.level");
    /// The level at which the broker recompresses to zstd.
    "compression.zstd.level": Int(-131_072, 22), default "3", From("compression.zstd.level");
    /// Whether records keep the producer's timestamps or get the broker's.
    "message.timestamp.type": OneOf(&["CreateTime", "LogAppendTime"]), default "CreateTime",
        From("log.message.timestamp.type");
    /// How far a producer's timestamp may lie before the broker's clock.
    "message.timestamp.before.max.ms": Long(0), default "9223372036854775807",
        From("log.message.timestamp.before.max.ms");
    /// How far a producer's timestamp may lie after the broker's clock.
    "message.timestamp.after.max.ms": Long(0), default "3600000",
        From("log.message.timestamp.after.max.ms");

    /// The level at which the broker recompresses to lz4.
    "compression.lz4.level": Int(1, 17), default "9", From("compression.lz4.level"),
        no effect: Because("Corelane's lz4 compressor has one level");
    /// How long a deleted segment's files stay for fetches that still read them.
    "file.delete.delay.ms": Long(0), default "60000", From("log.segment.delete.delay.ms"),
        no effect: Because("a fetch keeps its file open, so deletion needs no delay");
    /// Whether a new segment takes its full size on disk at once.
    "preallocate": Bool, default "false", From("log.preallocate"),
        no effect: Because("segments grow as they are written");
    /// How long a tombstone or a transaction's marker stays once every replica has compacted it.
    "delete.retention.ms": Long(0), default "86400000", From("log.cleaner.delete.retention.ms")
        => delete_retention_ms: i64;
    /// How long a record is safe from compaction.
    "min.compaction.lag.ms": Long(0), default "0", From("log.cleaner.min.compaction.lag.ms")
        => min_compaction_lag_ms: i64;
    /// The longest that a record waits for compaction.
    "max.compaction.lag.ms": Long(1), default "9223372036854775807",
        From("log.cleaner.max.compaction.lag.ms") => max_compaction_lag_ms: i64;
    /// The uncompacted share of a log at which compaction starts.
    "min.cleanable.dirty.ratio": Ratio, default "0.5", From("log.cleaner.min.cleanable.ratio")
        => min_cleanable_dirty_ratio: f64;
    /// Whether a replica that is not in sync may lead when no other can.
    "unclean.leader.election.enable": Bool, default "false",
        From("unclean.leader.election.enable") => unclean_leader_election_enable: bool;
    /// The replicas whose sending as leader is throttled.
    "leader.replication.throttled.replicas": ThrottledReplicas, default "", Nothing
        => throttled_leaders: ReplicaSet;
    /// The replicas whose receiving as follower is throttled.
    "follower.replication.throttled.replicas": ThrottledReplicas, default "", Nothing
        => throttled_followers: ReplicaSet;
    /// Whether old segments move to remote storage. Only `false` is accepted.
    "remote.storage.enable": Bool, default "false", Nothing, no effect: TIERED_STORAGE;
    /// Whether copying to remote storage is paused.
    "remote.log.copy.disable": Bool, default "false", Nothing, no effect: TIERED_STORAGE;
    /// Whether turning remote storage off deletes what is there.
    "remote.log.delete.on.disable": Bool, default "false", Nothing, no effect: TIERED_STORAGE;
    /// How long a segment that is in remote storage also stays on local disk.
    "local.retention.ms": Long(-2), default "-2", From("log.local.retention.ms"),
        no effect: TIERED_STORAGE;
    /// How much of what is in remote storage also stays on local disk.
    "local.retention.bytes": Long(-2), default "-2", From("log.local.retention.bytes"),
        no effect: TIERED_STORAGE;
}
