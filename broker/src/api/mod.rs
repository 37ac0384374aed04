//! One handler for each Kafka API.

mod call;
mod cluster_view;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_topic_partitions;
mod metadata;
mod repeats;

pub(crate) use call::Call;
