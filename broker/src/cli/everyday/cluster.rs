//! `corelane cluster`.

use corelane_protocol::messages::describe_quorum::{DescribeQuorumRequest, PartitionData, request};

use super::output::{Fields, fields, print};
use crate::cli::client::{Client, ClientOptions, Failure, address};

#[derive(Debug, clap::Subcommand)]
pub(in crate::cli) enum Action {
    /// Show the brokers, the quorum, and how many partitions are in trouble
    Status,
}

pub(super) fn run(Action::Status: &Action, options: &ClientOptions) -> Result<(), Failure> {
    let mut client = options.client()?;
    let mut metadata = client.metadata(None)?;
    metadata.brokers.sort_by_key(|broker| broker.node_id);
    let quorum = quorum(&mut client);
    let partitions = || metadata.topics.iter().flat_map(|topic| &topic.partitions);
    let brokers = metadata.brokers.iter().map(|broker| {
        fields!(
            "broker" => broker.node_id,
            "address" => address(&broker.host, broker.port),
            "rack" => broker.rack.as_deref(),
            "leads" => partitions().filter(|it| it.leader_id == broker.node_id).count(),
            "replicas" => partitions().filter(|it| it.replica_nodes.contains(&broker.node_id)).count(),
        )
    });
    let status = fields!(
        "cluster_id" => metadata.cluster_id.as_deref(),
        "active_controller" => quorum.as_ref().map(|it| it.leader_id),
        "topics" => metadata.topics.len(),
        "partitions" => partitions().count(),
        "under_replicated" => partitions().filter(|it| it.isr_nodes.len() < it.replica_nodes.len()).count(),
        "without_leader" => partitions().filter(|it| it.leader_id < 0).count(),
    );
    let voters = quorum.as_ref().map(voters).unwrap_or_default();
    let status = status.with_table("brokers", brokers.collect()).with_table("voters", voters);
    Ok(print(&status, options.json)?)
}

/// None while the quorum has no leader, and for a user who may not describe it.
fn quorum(client: &mut Client) -> Option<PartitionData> {
    let topic = request::TopicData {
        topic_name: "__cluster_metadata".into(),
        partitions: vec![request::PartitionData::default()],
    };
    let mut reply = client.ask_any(&DescribeQuorumRequest { topics: vec![topic] }).ok()?;
    reply.topics.pop()?.partitions.pop().filter(|it| it.error_code.is_ok() && it.leader_id >= 0)
}

fn voters(quorum: &PartitionData) -> Vec<Fields> {
    let each = quorum.current_voters.iter().map(|voter| {
        let lag = quorum.high_watermark.saturating_sub(voter.log_end_offset).max(0);
        fields!("voter" => voter.replica_id, "log_end" => voter.log_end_offset, "lag" => lag)
    });
    each.collect()
}
