//! The quorum, and the cluster as this node's metadata shows it.

use corelane_quorum::PartitionState;

use super::Column;
use crate::{
    controller::QuorumStatus,
    metrics::{sample::NodeSample, text::Text},
};

const QUORUM: [Column<QuorumStatus>; 5] = [
    ("quorum_active_controller", "The id of the active controller, or -1.", |it| {
        it.active.map_or(-1, |id| id.0).into()
    }),
    ("quorum_term", "Rises with each election of a controller.", |it| it.term as f64),
    ("quorum_voters", "Controllers that vote.", |it| it.voters as f64),
    ("quorum_voters_connected", "Voters that this node is, or is connected to.", |it| {
        it.connected_voters as f64
    }),
    ("metadata_committed_offset", "How much of the metadata log is known to be committed.", |it| {
        it.committed as f64
    }),
];

const PARTITIONS: [Column<PartitionState>; 4] = [
    ("cluster_partitions", "Partitions of all topics.", |_| 1.0),
    ("cluster_leaderless_partitions", "Partitions without a leader.", |it| {
        it.leader.is_none().into()
    }),
    ("cluster_imbalanced_partitions", "Partitions that their first replica does not lead.", |it| {
        (it.leader != it.replicas.first().copied()).into()
    }),
    ("cluster_reassigning_partitions", "Partitions that are moving between brokers.", |it| {
        (it.adding_replicas.len() + it.removing_replicas.len() > 0).into()
    }),
];

pub(super) fn write(text: &mut Text, node: &NodeSample) {
    text.gauge("quorum_is_active_controller", "Whether this node is the active controller.")
        .set(u8::from(node.quorum.active == Some(node.config.node_id)));
    for (name, help, value) in QUORUM {
        text.gauge(name, help).set(value(&node.quorum));
    }
    let Some(image) = &node.image else { return };
    text.gauge("metadata_applied_offset", "How much of the metadata log every core serves.")
        .set(image.version());
    let mut brokers = text.gauge("cluster_brokers", "Registered brokers.");
    for (state, is_fenced) in [("active", false), ("fenced", true)] {
        let count = image.brokers().filter(|broker| broker.fenced == is_fenced).count();
        brokers.add(&[("state", &state)], count);
    }
    text.gauge("cluster_topics", "Topics, internal ones too.").set(image.topics().count());
    for (name, help, value) in PARTITIONS {
        let partitions = image.topics().flat_map(|topic| &topic.partitions);
        text.gauge(name, help).set(partitions.fold(0.0, |sum, it| sum + value(it)));
    }
}
