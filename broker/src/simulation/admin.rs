//! An administrator: creates and deletes topics, moves replicas and leaders, and watches for health.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode,
    messages::{
        create_topics::*, delete_topics::DeleteTopicState, delete_topics::DeleteTopicsRequest,
    },
};

use super::{
    client::{Client, Partitions},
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
