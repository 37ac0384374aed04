//! The requests of a transactional producer, as values that can be sent late or twice.

use std::collections::BTreeMap;

use corelane_protocol::{
    ErrorCode, Request, Str,
    batch::BatchBuilder,
    messages::{
        add_offsets_to_txn::*, add_partitions_to_txn::*, end_txn::*, init_producer_id::*,
        produce::*, txn_offset_commit::*,
    },
};

use super::{TOPIC, group_id, history::Write};
use crate::simulation::{
    client::Client,
    coordinated::link::{InVersion, KeyKind, Link},
    producer::PASSING_ERRORS,
    stage::Stage,
};

/// Who sends a request.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub(super) name: Str,
    pub(super) id: i64,
    pub(super) epoch: i16,
    /// Whether it speaks version 2 of the transaction protocol.
    pub(super) is_v2: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Init { timeout_ms: i32 },
    AddPartition(usize),
    Produce { partition: usize, sequence: i32, write: Write },
    AddOffsets { group: usize },
    CommitOffset { group: usize, offset: i64 },
    End { commits: bool },
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) by: Identity,
    pub(super) action: Action,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    pub(super) code: ErrorCode,
    /// The producer id and epoch to go on with.
    pub(super) next: Option<(i64, i16)>,
}

impl From<ErrorCode> for Answer {
    fn from(code: ErrorCode) -> Self {
        Self { code, next: None }
    }
}

pub(super) struct Sender<'a> {
    stage: &'a Stage,
    pub(super) client: Client,
    links: BTreeMap<Str, Link>,
}

impl<'a> Sender<'a> {
    pub(super) fn new(stage: &'a Stage) -> Self {
        Self { stage, client: stage.client(), links: BTreeMap::new() }
    }

    /// One attempt. `None` leaves open whether the request took effect, or still will.
    pub(super) async fn send(&mut self, step: &Step) -> Option<Answer> {
        let answer = match step.by.is_v2 {
            true => self.send_in::<12, 5, 5>(step).await,
            false => self.send_in::<11, 4, 4>(step).await,
        };
        tracing::debug!("{step:?}: {answer:?}");
        answer.filter(|answer| !PASSING_ERRORS.contains(&answer.code))
    }

    async fn send_in<const PRODUCE: i16, const COMMIT_OFFSET: i16, const END: i16>(
        &mut self,
        Step { by, action }: &Step,
    ) -> Option<Answer> {
        let (transactional_id, producer_id, producer_epoch) = (by.name.clone(), by.id, by.epoch);
        let coordinator = (KeyKind::Transaction, by.name.clone());
        match *action {
            Action::Init { timeout_ms } => {
                let request = InitProducerIdRequest {
                    transactional_id: Some(transactional_id),
                    transaction_timeout_ms: timeout_ms,
                    producer_id,
                    producer_epoch,
                    ..Default::default()
                };
                let answer = |it: &InitProducerIdResponse| Answer {
                    code: it.error_code,
                    next: Some((it.producer_id, it.producer_epoch)),
                };
                self.ask(coordinator, request, answer).await
            }
            Action::AddPartition(partition) => {
                let request = InVersion::<3, _>(add_partition(by, partition));
                let answer = |it: &AddPartitionsToTxnResponse| {
                    let results = &it.results_by_topic_v3_and_below[0].results_by_partition;
                    results[0].partition_error_code.into()
                };
                self.ask(coordinator, request, answer).await
            }
            Action::Produce { partition, sequence, write } => {
                let request = produce(by, partition, sequence, write, self.client.io.wall_ms());
                self.produce(partition, InVersion::<PRODUCE, _>(request)).await
            }
            Action::AddOffsets { group } => {
                let group_id = group_id(group);
                let request = AddOffsetsToTxnRequest {
                    transactional_id,
                    producer_id,
                    producer_epoch,
                    group_id,
                };
                self.ask(coordinator, request, |it| it.error_code.into()).await
            }
            Action::CommitOffset { group, offset } => {
                let request = InVersion::<COMMIT_OFFSET, _>(commit_offset(by, group, offset));
                let answer =
                    |it: &TxnOffsetCommitResponse| it.topics[0].partitions[0].error_code.into();
                self.ask((KeyKind::Group, group_id(group)), request, answer).await
            }
            Action::End { commits: committed } => {
                let request =
                    EndTxnRequest { transactional_id, producer_id, producer_epoch, committed };
                let answer = |it: &EndTxnResponse| Answer {
                    code: it.error_code,
                    next: by.is_v2.then_some((it.producer_id, it.producer_epoch)),
                };
                self.ask(coordinator, InVersion::<END, _>(request), answer).await
            }
        }
    }

    async fn ask<R: Request>(
        &mut self,
        (kind, key): (KeyKind, Str),
        request: R,
        answer: impl Fn(&R::Response) -> Answer,
    ) -> Option<Answer> {
        let link =
            self.links.entry(key.clone()).or_insert_with(|| Link::new(self.stage, kind, key));
        link.call(request, |response| answer(response).code).await.as_ref().map(&answer)
    }

    async fn produce(
        &mut self,
        partition: usize,
        request: impl Request<Response = ProduceResponse>,
    ) -> Option<Answer> {
        let leader =
            self.client.pick_leader(|key| key.topic == TOPIC && key.index == partition as i32);
        let response = self.client.call(leader.map_or(-1, |(leader, _)| leader), request).await;
        let code = response.map(|it| it.responses[0].partition_responses[0].error_code);
        if code != Some(ErrorCode::NONE) {
            self.client.refresh().await;
        }
        code.map(Answer::from)
    }
}

fn add_partition(by: &Identity, partition: usize) -> AddPartitionsToTxnRequest {
    let topic = AddPartitionsToTxnTopic { name: TOPIC.into(), partitions: vec![partition as i32] };
    AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: by.name.clone(),
        v3_and_below_producer_id: by.id,
        v3_and_below_producer_epoch: by.epoch,
        v3_and_below_topics: vec![topic],
        ..Default::default()
    }
}

fn produce(
    by: &Identity,
    partition: usize,
    sequence: i32,
    write: Write,
    now_ms: i64,
) -> ProduceRequest {
    let mut batch = BatchBuilder::new().producer(by.id, by.epoch, sequence).transactional();
    let name = [write.transaction, write.serial].map(|part| (part as u32).to_be_bytes());
    batch.push(now_ms, Some(name.as_flattened()), None);
    let records = Some(batch.build().to_bytes());
    let partition_data = vec![PartitionProduceData { index: partition as i32, records }];
    ProduceRequest {
        transactional_id: Some(by.name.clone()),
        acks: -1,
        timeout_ms: 1000,
        topic_data: vec![TopicProduceData {
            name: TOPIC.into(),
            partition_data,
            ..Default::default()
        }],
    }
}

fn commit_offset(by: &Identity, group: usize, committed_offset: i64) -> TxnOffsetCommitRequest {
    let partitions =
        vec![TxnOffsetCommitRequestPartition { committed_offset, ..Default::default() }];
    TxnOffsetCommitRequest {
        transactional_id: by.name.clone(),
        group_id: group_id(group),
        producer_id: by.id,
        producer_epoch: by.epoch,
        topics: vec![TxnOffsetCommitRequestTopic { name: TOPIC.into(), partitions }],
        ..Default::default()
    }
}
