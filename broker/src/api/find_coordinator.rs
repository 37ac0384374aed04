//! FindCoordinator: the leader of the partition of an internal topic that a key belongs to.

use corelane_protocol::{ErrorCode, Str, messages::find_coordinator::*};
use corelane_quorum::{Image, Refusal};

use super::{Call, cluster_view::NO_BROKER};
use crate::{
    coordinator::{InternalTopic, partition_for},
    security::{Operation, Resource},
};

const FIRST_WITH_MANY_KEYS: i16 = 4;
/// For each key type: groups and transactions.
const TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];
const FIRST_WITH_SHARE_KEYS: i16 = 6;

pub(super) async fn handle(
    call: &Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let has_many = call.version >= FIRST_WITH_MANY_KEYS;
    let keys =
        if has_many { &request.coordinator_keys[..] } else { std::slice::from_ref(&request.key) };
    let allowed: Vec<_> = keys.iter().map(|key| check_key(call, request.key_type, key)).collect();
    // One who is denied must not cause the topic's creation.
    let topic = match allowed.iter().any(Result::is_ok) {
        true => topic_for(call, request.key_type).await,
        false => Ok(""),
    };
    let (image, topic) = (call.image(), topic.map_err(|no| (no.code, Str::from(no.message))));
    let find = |key: Str, allowed: Result<(), ErrorCode>| {
        let allowed = allowed.map_err(|code| (code, Str::from_static("No ACL allows this.")));
        let found = allowed.and(topic.clone()).and_then(|topic| {
            let why = Str::from_static("The key's partition has no leader on this listener now.");
            leader(&image, topic, &key, call.listener)
                .ok_or((ErrorCode::COORDINATOR_NOT_AVAILABLE, why))
        });
        let found = found.unwrap_or_else(|(error_code, why)| Coordinator {
            node_id: NO_BROKER,
            port: -1,
            error_code,
            // Many keys must not multiply it.
            error_message: (keys.len() == 1).then_some(why),
            ..Default::default()
        });
        Coordinator { key, ..found }
    };
    if has_many {
        let found = keys.iter().zip(allowed).map(|(key, allowed)| find(key.clone(), allowed));
        let coordinators = found.collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } =
        find(request.key.clone(), allowed[0]);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

fn check_key(call: &Call<'_>, key_type: i8, key: &str) -> Result<(), ErrorCode> {
    match key_type {
        0 => call.check(Operation::Describe, Resource::Group(key)),
        1 => call.check(Operation::Describe, Resource::TransactionalId(key)),
        2 if call.version >= FIRST_WITH_SHARE_KEYS => {
            call.check(Operation::ClusterAction, Resource::Cluster)
        }
        _ => Ok(()),
    }
}

/// Creates the topic on its first use.
async fn topic_for(call: &Call<'_>, key_type: i8) -> Result<&'static str, Refusal> {
    let unavailable = |why| Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, why);
    let name = usize::try_from(key_type).ok().and_then(|key_type| TOPICS.get(key_type));
    let topic = name.and_then(|name| InternalTopic::named(name, call.config)).ok_or_else(|| {
        Refusal::new(ErrorCode::INVALID_REQUEST, "Only groups and transactions have coordinators.")
    })?;
    let name = topic.name;
    if call.shard.with_view(|view| view.topic_named(name).is_err()) {
        topic.create(call.shard).await.map_err(unavailable)?;
    }
    Ok(name)
}

fn leader(image: &Image, topic: &str, key: &str, listener: &str) -> Option<Coordinator> {
    let topic = image.topic_named(topic)?;
    let leader = topic.partition(partition_for(key, topic.partitions.len()))?.leader?;
    let endpoint = image.broker(leader).filter(|broker| !broker.fenced)?.endpoint(listener)?;
    Some(Coordinator {
        node_id: leader.0,
        host: endpoint.host.as_str().into(),
        port: endpoint.port.into(),
        error_message: None,
        ..Default::default()
    })
}
