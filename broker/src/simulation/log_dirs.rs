//! An administrator who moves replicas between the log folders of their brokers.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode,
    messages::{alter_replica_log_dirs::*, describe_log_dirs::*},
};

use super::{
    client::{Client, PartitionKey},
    stage::Stage,
    topics::pick,
};

/// Needs `log.dirs=/data,/more`. Once the faults have stopped, every move must end.
pub(super) async fn move_between_log_dirs(stage: Rc<Stage>) {
    let mut client = stage.client();
    while !stage.is_calm() {
        client.refresh().await;
        if let Some((key, info)) = client.rng.choice(client.partitions.clone()) {
            let node = pick(&mut client.rng, &info.replicas);
            let path = pick(&mut client.rng, &["/data", "/more"]);
            move_replica(&mut client, node, &key, path).await;
        }
        stage.rest(Duration::from_millis(1500)).await;
    }
    for &node in &stage.brokers {
        while replicas_on(&mut client, node)
            .await
            .is_none_or(|all| all.iter().any(|it| it.1.is_future_key))
        {
            client.back_off().await;
        }
    }
}

pub(super) async fn move_replica(
    client: &mut Client,
    node: i32,
    key: &PartitionKey,
    path: &str,
) -> Option<ErrorCode> {
    let topics =
        vec![AlterReplicaLogDirTopic { name: key.topic.clone(), partitions: vec![key.index] }];
    let dirs = vec![AlterReplicaLogDir { path: path.into(), topics }];
    let mut response = client.call(node, AlterReplicaLogDirsRequest { dirs }).await?;
    Some(response.results.pop()?.partitions.pop()?.error_code)
}

/// Each replica and each copy of one, with its log folder.
pub(super) async fn replicas_on(
    client: &mut Client,
    node: i32,
) -> Option<Vec<(String, DescribeLogDirsPartition)>> {
    let mut all = Vec::new();
    for dir in client.call(node, DescribeLogDirsRequest { topics: None }).await?.results {
        let partitions = dir.topics.into_iter().flat_map(|topic| topic.partitions);
        all.extend(partitions.map(|partition| (dir.log_dir.to_string(), partition)));
    }
    Some(all)
}
