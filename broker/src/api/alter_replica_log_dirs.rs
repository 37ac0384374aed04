//! AlterReplicaLogDirs: moves replicas between this broker's log folders.

use std::{collections::BTreeMap, path::Path};

use corelane_protocol::{
    ErrorCode, Str,
    messages::alter_replica_log_dirs::{
        AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
        AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse,
    },
};
use corelane_quorum::topic_name;
use corelane_storage::folder;

use super::Call;
use crate::{
    disks::LogDirs,
    security::{Operation, Resource},
    shard::{Route, View},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    let (log_dirs, allowed) =
        (&call.shard.node.log_dirs, call.check(Operation::Alter, Resource::Cluster));
    // As in Kafka, the last mention of a partition counts.
    let mut wanted = BTreeMap::<Str, BTreeMap<i32, Result<usize, ErrorCode>>>::new();
    for dir in request.dirs {
        let place = allowed.and_then(|()| place_of(log_dirs, &dir.path));
        for topic in dir.topics {
            let places = topic.partitions.into_iter().map(|index| (index, place));
            wanted.entry(topic.name).or_default().extend(places);
        }
    }
    let queries: Vec<_> = call.shard.with_view(|view| {
        let topics = wanted.iter().flat_map(|(name, places)| {
            places.iter().map(move |(index, place)| route(view, log_dirs, name, *index, (*place)?))
        });
        topics.collect()
    });
    let answers = call.shard.scatter(queries, |shard, queries| async move {
        queries.into_iter().map(|(id, to)| shard.relocate(id, to)).collect()
    });
    let mut answers = answers.await.into_iter();
    let results = wanted.into_iter().map(|(topic_name, places)| {
        let partitions = places.into_keys().zip(&mut answers).map(|(partition_index, answer)| {
            let error_code = match answer {
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) => ErrorCode::REPLICA_NOT_AVAILABLE,
                answer => answer.err().unwrap_or(ErrorCode::NONE),
            };
            AlterReplicaLogDirPartitionResult { partition_index, error_code }
        });
        AlterReplicaLogDirTopicResult { topic_name, partitions: partitions.collect() }
    });
    AlterReplicaLogDirsResponse { results: results.collect(), ..Default::default() }
}

fn place_of(log_dirs: &LogDirs, path: &str) -> Result<usize, ErrorCode> {
    let place = log_dirs.all().iter().position(|dir| dir.absolute_path == Path::new(path));
    match place.ok_or(ErrorCode::LOG_DIR_NOT_FOUND)? {
        place if log_dirs.all()[place].state().is_usable() => Ok(place),
        _ => Err(ErrorCode::KAFKA_STORAGE_ERROR),
    }
}

/// A replica that is not here is refused, but will be created in that folder if it comes.
fn route(
    view: &View,
    log_dirs: &LogDirs,
    topic: &str,
    index: i32,
    place: usize,
) -> Result<(Route, usize), ErrorCode> {
    let route = view.topic_named(topic).and_then(|topic| topic.route(index));
    if route.is_ok() {
        log_dirs.moves.take_wish(&folder::name(topic, index));
    } else if topic_name::check(topic).is_ok() {
        log_dirs.moves.wish(folder::name(topic, index), place);
    }
    Ok((route?, place))
}
