//! Steps for the tests that direct a run themselves. They concern the run's first partition.

use std::time::Duration;

use corelane_protocol::{
    ErrorCode,
    batch::BatchBuilder,
    messages::produce::{
        PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
        TopicProduceData,
    },
};

use crate::simulation::{
    admin::{elect_preferred_leaders, reassign},
    client::{PartitionInfo, PartitionKey},
    cluster::Shape,
    history::{Event, Value},
    scenario::{Run, Scenario},
    seeds::for_each_seed,
    topics::TopicPlan,
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `script` under the usual workloads, and judges the history as in any run.
pub(super) fn direct(shape: Shape, topic: TopicPlan, script: impl AsyncFn(&Run)) {
    for_each_seed(0..2, |seed| {
        Scenario::plain(seed, shape.clone(), topic.clone()).run_with(&script);
    });
}

pub(super) fn answer_in(response: &ProduceResponse) -> &PartitionProduceResponse {
    &response.responses[0].partition_responses[0]
}

impl PartitionInfo {
    pub(super) fn followers(&self) -> Vec<i32> {
        self.replicas.iter().copied().filter(|id| *id != self.leader).collect()
    }
}

impl Run {
    pub(super) async fn sleep(&self, duration: Duration) {
        self.cluster.sim.sleep(duration).await;
    }

    /// Waits until `node` shows the partition in a state that is `wanted`.
    pub(super) async fn until(
        &self,
        node: i32,
        wanted: impl Fn(&PartitionInfo) -> bool,
    ) -> (PartitionKey, PartitionInfo) {
        let mut client = self.cluster.client();
        let watch = async {
            loop {
                let first = client.view_of(node).await.and_then(|mut view| view.pop_first());
                match first.filter(|(_, info)| wanted(info)) {
                    Some(found) => return found,
                    None => self.sleep(POLL_INTERVAL).await,
                }
            }
        };
        self.in_time("waiting for a partition's state", watch).await
    }

    /// Waits until all replicas are in sync, and have one more record.
    pub(super) async fn settled(&self) -> (PartitionKey, PartitionInfo) {
        self.recover().await;
        let (key, info) = self.until(1, |_| true).await;
        self.write(info.leader, &key).await;
        (key, info)
    }

    /// Sends `node` one record with `acks=all`.
    pub(super) async fn offer(&self, node: i32, key: &PartitionKey) -> Option<ProduceResponse> {
        self.offer_in(BatchBuilder::new(), node, key).await
    }

    /// As `offer`, in a batch that may name a producer.
    pub(super) async fn offer_in(
        &self,
        mut batch: BatchBuilder,
        node: i32,
        key: &PartitionKey,
    ) -> Option<ProduceResponse> {
        let (stage, asked_at) = (&self.stage, self.stage.io.now());
        let value = Value { writer: stage.new_number(), serial: 0 };
        stage.record(key, asked_at, Event::NewWriter(value.writer));
        batch.push(stage.io.wall_ms(), Some(&value.to_key()), None);
        let data =
            PartitionProduceData { index: key.index, records: Some(batch.build().to_bytes()) };
        let (topic_id, partition_data) = (key.topic_id, vec![data]);
        let topic_data = vec![TopicProduceData { topic_id, partition_data, ..Default::default() }];
        let request =
            ProduceRequest { transactional_id: None, acks: -1, timeout_ms: 1000, topic_data };
        let response = self.cluster.client().call(node, request).await?;
        if answer_in(&response).error_code == ErrorCode::NONE {
            let offset = answer_in(&response).base_offset;
            stage.record(key, asked_at, Event::Acknowledged { offset, value });
        }
        Some(response)
    }

    /// Offers records until one is acknowledged, and returns its offset.
    pub(super) async fn write(&self, node: i32, key: &PartitionKey) -> i64 {
        let insist = async {
            loop {
                match self.offer(node, key).await.as_ref().map(answer_in) {
                    Some(answer) if answer.error_code == ErrorCode::NONE => {
                        return answer.base_offset;
                    }
                    _ => self.sleep(POLL_INTERVAL).await,
                }
            }
        };
        self.in_time("writing a record", insist).await
    }

    /// Gives the partition these replicas, and has the first of them lead.
    pub(super) async fn move_to(&self, key: &PartitionKey, replicas: &[i32]) {
        let mut client = self.cluster.client();
        assert_eq!(
            reassign(&mut client, key, Some(replicas.to_vec())).await,
            Some(ErrorCode::NONE)
        );
        self.until(replicas[0], |it| it.replicas == replicas && it.isr.len() == replicas.len())
            .await;
        elect_preferred_leaders(&mut client).await;
        self.until(replicas[0], |it| it.leader == replicas[0]).await;
    }
}
