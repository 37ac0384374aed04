//! `corelane topic`.

use corelane_protocol::messages::{
    create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest},
    delete_topics::DeleteTopicsRequest,
    describe_configs::{DescribeConfigsRequest, DescribeConfigsResource},
    metadata::MetadataResponseTopic,
};

use super::output::{Fields, fields, print, print_table};
use crate::cli::{
    client::{Client, ClientOptions, EARLIEST, Failure, LATEST, check},
    start::parse_override,
};

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_THE_TOPIC: i8 = 1;

#[derive(Debug, clap::Subcommand)]
pub(in crate::cli) enum Action {
    /// Create a topic
    Create {
        topic: String,
        /// [default: the broker's num.partitions]
        #[arg(short, long, value_parser = clap::value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// [default: the broker's default.replication.factor]
        #[arg(short, long, value_parser = clap::value_parser!(i16).range(1..))]
        replication_factor: Option<i16>,
        /// A setting of the topic; may be repeated
        #[arg(long = "config", value_name = "KEY=VALUE", value_parser = parse_override)]
        configs: Vec<(String, String)>,
    },
    /// List the topics
    List {
        /// Include the broker's own topics
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's settings, replicas and offsets
    Describe { topic: String },
    /// Delete a topic and its records
    Delete { topic: String },
}

pub(super) fn run(action: Action, options: &ClientOptions) -> Result<(), Failure> {
    let mut client = options.client()?;
    let result = match action {
        Action::Create { topic, partitions, replication_factor, configs } => {
            let configs = configs.into_iter().map(|(name, value)| CreatableTopicConfig {
                name: name.into(),
                value: Some(value.into()),
            });
            let topic = CreatableTopic {
                name: topic.into(),
                num_partitions: partitions.unwrap_or(-1),
                replication_factor: replication_factor.unwrap_or(-1),
                configs: configs.collect(),
                ..Default::default()
            };
            create(&mut client, topic)?
        }
        Action::List { internal } => {
            let mut topics = client.metadata(None)?.topics;
            topics.retain(|topic| internal || !topic.is_internal);
            topics.sort_by(|left, right| left.name.cmp(&right.name));
            return Ok(print_table(&topics.iter().map(summary).collect::<Vec<_>>(), options.json)?);
        }
        Action::Describe { topic } => describe(&mut client, &topic)?,
        Action::Delete { topic } => delete(&mut client, &topic)?,
    };
    Ok(print(&result, options.json)?)
}

fn create(client: &mut Client, topic: CreatableTopic) -> Result<Fields, Failure> {
    let (name, timeout_ms) = (topic.name.clone(), client.timeout_ms());
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms, validate_only: false };
    let created = client.ask_any(&request)?.topics.pop().unwrap_or_default();
    check(created.error_code, created.error_message, format_args!("cannot create {name}"))?;
    Ok(fields!(
        "created" => &*name,
        "partitions" => created.num_partitions,
        "replication_factor" => created.replication_factor,
    ))
}

fn delete(client: &mut Client, name: &str) -> Result<Fields, Failure> {
    let (topic_names, timeout_ms) = (vec![name.into()], client.timeout_ms());
    let request = DeleteTopicsRequest { topic_names, timeout_ms, ..Default::default() };
    let deleted = client.ask_any(&request)?.responses.pop().unwrap_or_default();
    check(deleted.error_code, deleted.error_message, format_args!("cannot delete {name}"))?;
    Ok(fields!("deleted" => name))
}

fn summary(topic: &MetadataResponseTopic) -> Fields {
    fields!(
        "topic" => topic.name.as_deref(),
        "partitions" => topic.partitions.len(),
        "replication_factor" => topic.partitions.first().map(|it| it.replica_nodes.len()),
    )
}

fn describe(client: &mut Client, name: &str) -> Result<Fields, Failure> {
    let topic = client.retrying(|client| client.topic(name))?;
    let resource = DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: name.into(),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    // A user who may see a topic need not be allowed to see its settings.
    let settings = client.ask_any(&request)?.results.pop().filter(|it| it.error_code.is_ok());
    let settings = settings.map(|described| {
        let own = described.configs.into_iter().filter(|it| it.config_source == SET_ON_THE_TOPIC);
        own.map(|it| format!("{}={}", it.name, it.value.unwrap_or_default())).collect::<Vec<_>>()
    });
    let [starts, ends] = [EARLIEST, LATEST].map(|at| client.available_offsets(&topic, at));
    let partitions = topic.partitions.iter().map(|partition| {
        fields!(
            "partition" => partition.partition_index,
            "leader" => Some(partition.leader_id).filter(|id| *id >= 0),
            "replicas" => partition.replica_nodes,
            "in_sync" => partition.isr_nodes,
            "start_offset" => starts.get(&partition.partition_index),
            "end_offset" => ends.get(&partition.partition_index),
        )
    });
    let head = fields!("topic" => name, "id" => topic.topic_id.to_string(), "settings" => settings);
    Ok(head.with_table("partitions", partitions.collect()))
}
