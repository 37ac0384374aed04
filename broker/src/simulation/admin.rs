//! An administrator: creates and deletes topics, moves replicas and leaders, and watches for health.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode,
    messages::{
        alter_partition_reassignments::*, create_topics::*, delete_topics::DeleteTopicState,
        delete_topics::DeleteTopicsRequest, elect_leaders::ElectLeadersRequest,
    },
};

use super::{
    client::{Client, PartitionKey, Partitions},
    stage::Stage,
    topics::TopicPlan,
};

/// Tries until the topic exists.
pub(super) async fn create_topic(client: &mut Client, plan: &TopicPlan) {
    let configs = plan
        .settings()
        .into_iter()
        .map(|(name, value)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) });
    let topic = CreatableTopic {
        name: plan.name.as_str().into(),
        num_partitions: plan.partitions,
        replication_factor: plan.replicas as i16,
        assignments: Vec::new(),
        configs: configs.collect(),
    };
    let request =
        CreateTopicsRequest { topics: vec![topic], timeout_ms: 1000, validate_only: false };
    loop {
        if let Some(response) = client.call_any(request.clone()).await {
            match response.topics[0].error_code {
                ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS => return,
                ErrorCode::NOT_CONTROLLER
                | ErrorCode::REQUEST_TIMED_OUT
                | ErrorCode::INVALID_REPLICATION_FACTOR => {}
                _ => panic!("cannot create a topic: {response:?}"),
            }
        }
        client.back_off().await;
    }
}

pub(super) async fn recreate_topics(stage: Rc<Stage>) {
    let mut client = stage.client();
    let Some(plan) = stage.topics.iter().find(|plan| plan.is_recreated) else { return };
    loop {
        stage.rest(Duration::from_secs(4)).await;
        if stage.is_calm() {
            return;
        } else if client.rng.bool() {
            client.refresh().await;
            // By id, so that a request that is held up cannot take the last namesake.
            let known = client.partitions.keys().find(|key| key.topic == plan.name);
            let topics = known.map(|key| DeleteTopicState { name: None, topic_id: key.topic_id });
            let (topics, topic_names) = (topics.into_iter().collect(), Vec::new());
            client.call_any(DeleteTopicsRequest { topics, topic_names, timeout_ms: 1000 }).await;
            create_topic(&mut client, plan).await;
        }
    }
}

/// Without `replicas`, cancels the move that is under way.
pub(super) async fn reassign(
    client: &mut Client,
    key: &PartitionKey,
    replicas: Option<Vec<i32>>,
) -> Option<ErrorCode> {
    let partitions = vec![ReassignablePartition { partition_index: key.index, replicas }];
    let topics = vec![ReassignableTopic { name: key.topic.clone(), partitions }];
    let request =
        AlterPartitionReassignmentsRequest { timeout_ms: 1000, topics, ..Default::default() };
    let mut response = client.call_any(request).await?;
    Some(response.responses.pop()?.partitions.pop()?.error_code)
}

pub(super) async fn elect_preferred_leaders(client: &mut Client) {
    let request =
        ElectLeadersRequest { election_type: 0, topic_partitions: None, timeout_ms: 1000 };
    client.call_any(request).await;
}

/// Moves replicas and leaders about, and sometimes thinks better of it.
pub(super) async fn move_partitions(stage: Rc<Stage>) {
    let mut client = stage.client();
    while !stage.is_calm() {
        client.refresh().await;
        let key = client.rng.choice(client.partitions.keys()).cloned();
        let plan = stage.topics.iter().find(|plan| key.iter().any(|key| key.topic == plan.name));
        if let Some((key, plan)) = key.zip(plan) {
            let mut replicas = stage.brokers.clone();
            client.rng.shuffle(&mut replicas);
            replicas.truncate(plan.replicas);
            reassign(&mut client, &key, Some(replicas)).await;
            match client.rng.u8(..4) {
                0 => _ = reassign(&mut client, &key, None).await,
                _ => elect_preferred_leaders(&mut client).await,
            }
        }
        stage.rest(Duration::from_secs(3)).await;
    }
}

/// The partitions, if all brokers agree that each has a leader and all its replicas in sync.
pub(super) async fn healthy_view(
    client: &mut Client,
    brokers: &[i32],
) -> Result<Partitions, String> {
    let mut agreed: Option<Partitions> = None;
    for &node in brokers {
        let view = client.view_of(node).await.ok_or(format!("node {node} does not answer"))?;
        if let Some(sick) =
            view.iter().find(|(_, it)| it.leader < 0 || it.isr.len() < it.replicas.len())
        {
            return Err(format!("node {node} shows {sick:?}"));
        }
        if agreed.as_ref().is_some_and(|agreed| *agreed != view) {
            return Err(format!("node {node} shows {view:?}, but others {agreed:?}"));
        }
        agreed = Some(view);
    }
    Ok(agreed.unwrap_or_default())
}
