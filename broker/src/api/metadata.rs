//! Metadata: the brokers, and who leads each partition of the topics asked for.

use std::collections::BTreeSet;

use corelane_protocol::{BrokerId, ErrorCode, Str, Uuid, messages::metadata::*};
use corelane_quorum::{MAX_CHANGES_PER_REQUEST, NewTopic, PartitionState, Topic, topic_name};

use super::{
    Call,
    cluster_view::{ClusterView, NO_BROKER, cluster_operations, missing_topic_error},
};
use crate::{
    coordinator::InternalTopic,
    security::{Operation, Resource},
};

const FIRST_VERSION_WITH_LISTENER_ERROR: i16 = 6;
/// Versions 10 and 11 have the field, but Kafka refuses its use.
const FIRST_VERSION_WITH_LOOKUP_BY_ID: i16 = 12;
/// Clients need their metadata even while the controller is unavailable.
const AUTO_CREATE_WAIT_MS: i32 = 1000;
const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

/// Sets, so that naming a topic many times does not multiply the reply.
enum Wanted {
    All,
    Names(BTreeSet<Str>),
    Ids(BTreeSet<Uuid>),
}

pub(super) async fn handle(call: &Call<'_>, request: MetadataRequest) -> MetadataResponse {
    let Some(wanted) = wanted_topics(request.topics.as_deref(), call.version) else {
        return invalid_request(request.topics.unwrap_or_default());
    };
    let view = ClusterView::of(call);
    let may_create = request.allow_auto_topic_creation && call.config.auto_create_topics_enable;
    let mut topics = look_up(call, &view, &wanted, may_create);
    if may_create {
        create_missing(call, &topics).await;
    }
    if request.include_topic_authorized_operations {
        for topic in topics.iter_mut().filter(|topic| topic.error_code != DENIED) {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations = call.access().operations(Resource::Topic(name));
            }
        }
    }
    let mut response = MetadataResponse {
        brokers: describe_brokers(&view, call.listener),
        cluster_id: Some(view.image.cluster_id().to_string().into()),
        controller_id: view.controller_id(),
        topics,
        ..Default::default()
    };
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(call.access());
    }
    response
}

fn look_up(
    call: &Call<'_>,
    view: &ClusterView,
    wanted: &Wanted,
    creates_missing: bool,
) -> Vec<MetadataResponseTopic> {
    let access = call.access();
    let found = |topic: &Topic| describe_topic(view, topic, call.version);
    let denied = |name, topic_id| MetadataResponseTopic {
        error_code: DENIED,
        name,
        topic_id,
        ..Default::default()
    };
    let may_describe = |name: &str| access.may(Operation::Describe, Resource::Topic(name));
    let may_create = |name: &str| {
        access.may_quietly(Operation::Create, Resource::Cluster)
            || access.may(Operation::Create, Resource::Topic(name))
    };
    let by_name = |name: &Str| match view.image.topic_named(name) {
        _ if !may_describe(name) => denied(Some(name.clone()), Uuid::ZERO),
        Some(topic) => found(topic),
        None if creates_missing && !may_create(name) => denied(Some(name.clone()), Uuid::ZERO),
        None => no_name(name),
    };
    let by_id = |&id: &Uuid| match view.image.topic(id) {
        Some(topic) if may_describe(&topic.name) => found(topic),
        Some(_) => denied(None, id),
        None => no_id(id),
    };
    match wanted {
        Wanted::All => (view.image.topics())
            .filter(|topic| access.may_quietly(Operation::Describe, Resource::Topic(&topic.name)))
            .map(|topic| found(topic))
            .collect(),
        Wanted::Names(names) => names.iter().map(by_name).collect(),
        Wanted::Ids(ids) => ids.iter().map(by_id).collect(),
    }
}

/// Gives `None` for a request that its version does not allow. If it has any id, names are ignored.
fn wanted_topics(topics: Option<&[MetadataRequestTopic]>, version: i16) -> Option<Wanted> {
    let topics = match topics {
        None => return Some(Wanted::All),
        Some([]) if version == 0 => return Some(Wanted::All),
        Some(topics) => topics,
    };
    let ids: BTreeSet<_> =
        topics.iter().map(|t| t.topic_id).filter(|id| *id != Uuid::ZERO).collect();
    if ids.is_empty() {
        topics.iter().map(|topic| topic.name.clone()).collect::<Option<_>>().map(Wanted::Names)
    } else {
        (version >= FIRST_VERSION_WITH_LOOKUP_BY_ID).then_some(Wanted::Ids(ids))
    }
}

/// As with Kafka, the reply still calls these topics unknown, and the client asks again.
async fn create_missing(call: &Call<'_>, topics: &[MetadataResponseTopic]) {
    let per_request = MAX_CHANGES_PER_REQUEST / call.config.num_partitions as usize;
    let missing = topics.iter().filter(|t| t.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let (internal, missing): (Vec<_>, Vec<_>) = missing
        .filter_map(|topic| topic.name.as_deref())
        .partition(|name| topic_name::is_internal(name));
    for topic in internal.iter().filter_map(|name| InternalTopic::named(name, call.config)) {
        // The reason for a failure is logged.
        drop(topic.create(call.shard).await);
    }
    let names: Vec<&str> = missing.into_iter().take(per_request.max(1)).collect();
    if names.is_empty() {
        return;
    }
    let new = names.iter().copied().map(NewTopic::with_defaults).collect();
    let results = call.controller.create_topics(call.io, new, false, AUTO_CREATE_WAIT_MS).await;
    for (name, result) in names.iter().zip(results.unwrap_or_else(|all| vec![Err(all)])) {
        match result {
            Ok(topic) => tracing::info!(
                "created topic {name} with {} partition(s) on its first use",
                topic.partitions
            ),
            Err(refusal) if refusal.code == ErrorCode::TOPIC_ALREADY_EXISTS => {}
            Err(refusal) => tracing::warn!("cannot create topic {name} on first use: {refusal}"),
        }
    }
}

fn describe_brokers(view: &ClusterView, listener: &str) -> Vec<MetadataResponseBroker> {
    let brokers = view.image.brokers().filter(|broker| !broker.fenced).filter_map(|broker| {
        let endpoint = broker.endpoint(listener)?;
        Some(MetadataResponseBroker {
            node_id: broker.id.0,
            host: endpoint.host.as_str().into(),
            port: endpoint.port.into(),
            rack: broker.rack.as_deref().map(Str::from),
        })
    });
    brokers.collect()
}

fn describe_topic(view: &ClusterView, topic: &Topic, version: i16) -> MetadataResponseTopic {
    let partitions = (0..).zip(&topic.partitions);
    MetadataResponseTopic {
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: topic_name::is_internal(&topic.name),
        partitions: partitions
            .map(|(i, state)| describe_partition(view, i, state, version))
            .collect(),
        ..Default::default()
    }
}

fn describe_partition(
    view: &ClusterView,
    partition_index: i32,
    state: &PartitionState,
    version: i16,
) -> MetadataResponsePartition {
    // Version 0 leaves offline replicas out, and reports them as an error.
    let listed = |brokers: &[BrokerId]| -> Vec<i32> {
        brokers.iter().filter(|id| version > 0 || view.is_online(**id)).map(|id| id.0).collect()
    };
    let (leader, replica_nodes) = (view.online_leader(state), listed(&state.replicas));
    let leader_lives =
        || state.leader.and_then(|id| view.image.broker(id)).is_some_and(|b| !b.fenced);
    let error_code = match leader {
        Some(_) if replica_nodes.len() < state.replicas.len() => ErrorCode::REPLICA_NOT_AVAILABLE,
        Some(_) => ErrorCode::NONE,
        None if version >= FIRST_VERSION_WITH_LISTENER_ERROR && leader_lives() => {
            ErrorCode::LISTENER_NOT_FOUND
        }
        None => ErrorCode::LEADER_NOT_AVAILABLE,
    };
    MetadataResponsePartition {
        error_code,
        partition_index,
        leader_id: leader.map_or(NO_BROKER, |leader| leader.0),
        leader_epoch: state.leader_epoch.0,
        replica_nodes,
        isr_nodes: listed(&state.isr),
        offline_replicas: view.offline_replicas(state),
    }
}

fn no_name(name: &Str) -> MetadataResponseTopic {
    MetadataResponseTopic {
        error_code: missing_topic_error(name),
        name: Some(name.clone()),
        is_internal: topic_name::is_internal(name),
        ..Default::default()
    }
}

fn no_id(topic_id: Uuid) -> MetadataResponseTopic {
    let error_code = ErrorCode::UNKNOWN_TOPIC_ID;
    MetadataResponseTopic { error_code, name: None, topic_id, ..Default::default() }
}

fn invalid_request(topics: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let error_code = ErrorCode::INVALID_REQUEST;
    let asked: BTreeSet<_> = topics.into_iter().map(|topic| (topic.name, topic.topic_id)).collect();
    let topics = asked.into_iter().map(|(name, topic_id)| MetadataResponseTopic {
        error_code,
        name: Some(name.unwrap_or_default()),
        topic_id,
        ..Default::default()
    });
    MetadataResponse { error_code, topics: topics.collect(), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use corelane_quorum::{Broker, Endpoint, Image, Record};

    use super::*;

    /// Broker 0 is online, 1 is fenced, and 2 lacks the listener.
    fn view() -> ClusterView {
        let brokers = [(0, "A", false), (1, "A", true), (2, "B", false)];
        let records = brokers.map(|(id, listener, fenced)| {
            Record::Broker(Broker {
                id: BrokerId(id),
                epoch: 1,
                incarnation: Uuid::ZERO,
                endpoints: vec![Endpoint { name: listener.into(), host: "h".into(), port: 1 }],
                rack: None,
                directories: Vec::new(),
                fenced,
                shutting_down: false,
            })
        });
        let image = Image::empty(Uuid::ZERO).after(1, records.into()).unwrap();
        ClusterView::new(image, "A", BrokerId(1))
    }

    #[test]
    fn only_online_brokers_are_listed_or_named_as_the_controller() {
        assert!(describe_brokers(&view(), "A").iter().map(|broker| broker.node_id).eq([0]));
        assert_eq!(view().controller_id(), 0);
    }

    #[test]
    fn each_version_reports_offline_replicas_in_its_own_way() {
        for (version, leader, error_code, leader_id, replicas) in [
            (0, 0, ErrorCode::REPLICA_NOT_AVAILABLE, 0, &[0][..]),
            (1, 0, ErrorCode::NONE, 0, &[0, 1, 2]),
            (6, 1, ErrorCode::LEADER_NOT_AVAILABLE, -1, &[0, 1, 2]),
            (5, 2, ErrorCode::LEADER_NOT_AVAILABLE, -1, &[0, 1, 2]),
            (6, 2, ErrorCode::LISTENER_NOT_FOUND, -1, &[0, 1, 2]),
        ] {
            let state = PartitionState::new([0, 1, 2].map(BrokerId).into(), vec![BrokerId(leader)]);

            let described = describe_partition(&view(), 0, &state, version);

            assert_eq!((described.error_code, described.leader_id), (error_code, leader_id));
            assert_eq!(described.replica_nodes, replicas);
            assert_eq!(described.offline_replicas, [1, 2]);
        }
    }

    #[test]
    fn repeated_topics_count_once_and_ids_need_version_12() {
        let named = MetadataRequestTopic { name: Some("t".into()), topic_id: Uuid::ZERO };
        let by_id = MetadataRequestTopic { name: None, topic_id: Uuid([1; 16]) };
        let (names, ids) = (vec![named; 1000], vec![by_id; 1000]);

        assert!(matches!(wanted_topics(Some(&names), 1), Some(Wanted::Names(n)) if n.len() == 1));
        assert!(matches!(wanted_topics(Some(&ids), 12), Some(Wanted::Ids(i)) if i.len() == 1));
        assert!(wanted_topics(Some(&ids), 11).is_none());
    }
}
