//! DescribeLogDirs: this broker's log folders, their free space, and the replicas in each.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{
    ErrorCode, Str,
    messages::describe_log_dirs::{
        DescribableLogDirTopic, DescribeLogDirsPartition, DescribeLogDirsRequest,
        DescribeLogDirsResponse, DescribeLogDirsResult, DescribeLogDirsTopic,
    },
};

use super::Call;
use crate::{
    disks::LogDir,
    security::{Operation, Resource},
    shard::{ReplicaOnDisk, Route, View},
};

type ByTopic = BTreeMap<Str, Vec<DescribeLogDirsPartition>>;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(error_code) = call.check(Operation::Describe, Resource::Cluster) {
        return DescribeLogDirsResponse { error_code, ..Default::default() };
    }
    let hosted = call.shard.with_view(|view| hosted(view, request.topics));
    let queries = hosted.iter().map(|(_, route)| Ok((*route, ())));
    let found = call.shard.scatter(queries, |shard, queries| async move {
        queries.into_iter().map(|(id, ())| shard.replicas_on_disk(id)).collect()
    });
    let dirs = call.shard.node.log_dirs.all();
    let mut by_dir: Vec<ByTopic> = dirs.iter().map(|_| ByTopic::new()).collect();
    for ((topic, route), replicas) in hosted.iter().zip(found.await) {
        for ReplicaOnDisk { log_dir, size_bytes, future_lag } in replicas.into_iter().flatten() {
            by_dir[log_dir].entry(topic.clone()).or_default().push(DescribeLogDirsPartition {
                partition_index: route.partition.index,
                partition_size: size_bytes as i64,
                offset_lag: future_lag.unwrap_or(0),
                is_future_key: future_lag.is_some(),
            });
        }
    }
    let results = dirs.iter().zip(by_dir).map(|(dir, topics)| describe(dir, topics));
    DescribeLogDirsResponse { results: results.collect(), ..Default::default() }
}

/// Those of the wanted partitions that have a replica here, each once. `None` wants all.
fn hosted(view: &View, wanted: Option<Vec<DescribableLogDirTopic>>) -> Vec<(Str, Route)> {
    let mut indexes = BTreeMap::<Str, BTreeSet<i32>>::new();
    for topic in view.image.topics().filter(|_| wanted.is_none()) {
        indexes.insert(topic.name.clone(), (0..topic.partitions.len() as i32).collect());
    }
    for topic in wanted.into_iter().flatten() {
        indexes.entry(topic.topic).or_default().extend(topic.partitions);
    }
    let routes = indexes.into_iter().flat_map(|(name, indexes)| {
        indexes.into_iter().filter_map(move |index| {
            Some((name.clone(), view.topic_named(&name).ok()?.route(index).ok()?))
        })
    });
    routes.collect()
}

fn describe(dir: &LogDir, topics: ByTopic) -> DescribeLogDirsResult {
    let log_dir = dir.absolute_path.to_string_lossy().into_owned().into();
    let Some(space) = dir.space() else {
        let error_code = ErrorCode::KAFKA_STORAGE_ERROR;
        return DescribeLogDirsResult { error_code, log_dir, ..Default::default() };
    };
    let topics =
        topics.into_iter().map(|(name, partitions)| DescribeLogDirsTopic { name, partitions });
    DescribeLogDirsResult {
        error_code: ErrorCode::NONE,
        log_dir,
        topics: topics.collect(),
        total_bytes: space.total_bytes.try_into().unwrap_or(i64::MAX),
        usable_bytes: space.free_bytes.try_into().unwrap_or(i64::MAX),
    }
}
