//! Produce: checks each batch where it arrived, and appends it on the core that owns its partition.

mod deferred;
mod growth;
mod transactional;

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use corelane_protocol::{
    ApiKey, ErrorCode, RequestHeader, Str,
    batch::{self, Batch, Rejection},
    frame,
    messages::produce::{
        BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceData,
        PartitionProduceResponse, ProduceRequest, ProduceResponse, TopicProduceData,
        TopicProduceResponse,
    },
};
use corelane_quorum::topic_name;
use corelane_storage::PartitionId;

use self::{growth::Growth, transactional::Held};
use super::{
    decode,
    leader_hint::LeaderHints,
    routing::{OnlyCore, guard},
};
use crate::{
    connection::{Closed, Output, Pending},
    partition::{Acks, Outcome, Outcomes, Receipts},
    platform::{Instant, sync::Permit},
    security::{Operation, Peer},
    shard::{ByCore, CoreId, Route, Shard, TopicKey, TopicView},
};

const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_LEADER_HINTS: i16 = 10;
const FIRST_WITH_STORAGE_ERROR: i16 = 4;
/// A larger frame is not kept in memory for the sake of its topics' names.
const KEPT_FRAME_BYTES: usize = 1024;

/// A produce whose batches have their places, and whose reply waits for them to be stored.
pub(crate) struct PendingProduce<'a> {
    shard: &'a Shard,
    listener: &'a str,
    receipts: Rc<Receipts>,
    began: Instant,
    correlation_id: i32,
    version: i16,
    wants_reply: bool,
    /// Without their records.
    topics: Vec<TopicProduceData>,
    /// Must be released before the connection reads on.
    pub(crate) held: Option<Box<Held>>,
    /// It holds far more memory than its frame, so it must finish before the connection reads on.
    pub(crate) has_grown: bool,
    pub(crate) throttle_time_ms: i32,
}

/// Also returns the core that owns all of the request's partitions, if one does.
pub(crate) fn begin_produce<'a>(
    shard: &'a Shard,
    peer: &'a Peer,
    header: &RequestHeader,
    body: Bytes,
    memory: Option<Permit>,
) -> Result<(PendingProduce<'a>, Option<CoreId>), Closed> {
    let is_large = body.len() > KEPT_FRAME_BYTES;
    let ProduceRequest { acks, topic_data: mut topics, transactional_id, timeout_ms } =
        decode(header, body)?;
    let (version, now_ms) = (header.api_version, shard.io.wall_ms());
    let receipts =
        Receipts::new(topics.iter().map(|topic| topic.partition_data.len()).sum(), memory);
    let deadline = shard.io.now() + Duration::from_millis(timeout_ms.max(0) as u64);
    let rules =
        Rules { version, now_ms, acks, deadline, is_transactional: transactional_id.is_some() };
    let (mut elsewhere, mut only_core) = (ByCore::new(), OnlyCore::default());
    let (mut held, mut growth) = (None, Growth::default());
    let access = shard.authorizer.access(peer, header.api_key);
    let admitted = match &transactional_id {
        Some(id) if access.has_authorizer() => transactional::authorize(access, id, &topics),
        _ => Ok(()),
    };
    shard.with_view(|view| {
        for topic in &mut topics {
            let (name, found) = match version >= FIRST_WITH_TOPIC_IDS {
                true => (None, view.topic_with_id(topic.topic_id)),
                false => (Some(&*topic.name), view.topic_named(&topic.name)),
            };
            let known = admitted.and_then(|()| guard(access, Operation::Write, name, found));
            for partition in &mut topic.partition_data {
                match rules.check(known, partition, &mut growth) {
                    Ok((route, batch)) if batch.header.is_transactional() => {
                        only_core.observe(route.core);
                        let id = || transactional_id.clone().unwrap_or_default();
                        held.get_or_insert_with(|| {
                            Held::new(id(), &batch.header, &rules, &receipts)
                        })
                        .push(route, batch);
                    }
                    Ok((route, batch)) if shard.is_moving(route.partition) => {
                        let (id, acks) = (route.partition, rules.acks());
                        deferred::append_after_move(shard, id, batch, acks, &receipts);
                    }
                    Ok((route, batch)) if route.core == shard.core => {
                        only_core.observe(route.core);
                        append(shard, route.partition, batch, rules.acks(), &receipts, now_ms);
                    }
                    Ok((route, batch)) => {
                        only_core.observe(route.core);
                        let place = receipts.push_pending(Outcome::unknown());
                        elsewhere.push(route.core, (place, (route.partition, batch)));
                    }
                    Err(rejection) => receipts.push(Outcome::refused(rejection)),
                }
            }
        }
    });
    if is_large {
        topics.iter_mut().for_each(|topic| topic.name = Str::from(&*topic.name));
    }
    shard.count_routed(!elsewhere.is_empty());
    for (core, batches) in elsewhere.into_groups() {
        forward(shard, core, batches, rules.acks(), receipts.clone());
    }
    receipts.close();
    let pending = PendingProduce {
        shard,
        listener: &peer.listener,
        receipts,
        began: shard.io.now(),
        correlation_id: header.correlation_id,
        version,
        wants_reply: acks != 0,
        topics,
        held,
        throttle_time_ms: 0,
        has_grown: growth.is_large(),
    };
    Ok((pending, only_core.get()))
}

struct Rules {
    version: i16,
    now_ms: i64,
    acks: i16,
    deadline: Instant,
    is_transactional: bool,
}

impl Rules {
    fn acks(&self) -> Acks {
        if self.acks == -1 { Acks::All { deadline: self.deadline } } else { Acks::Leader }
    }

    fn check(
        &self,
        topic: Result<&TopicView, ErrorCode>,
        partition: &mut PartitionProduceData,
        growth: &mut Growth,
    ) -> Result<(Route, Batch), Rejection> {
        let records = partition.records.take().unwrap_or_default();
        if topic_name::is_internal(&topic?.topic.name) {
            let why = "only the broker itself writes to an internal topic";
            return Err(Rejection::new(ErrorCode::INVALID_TOPIC_EXCEPTION, why));
        }
        let route = topic?.route(partition.index)?;
        if !(-1..=1).contains(&self.acks) {
            return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
        }
        let config = &topic?.config;
        let batch = growth.limit(records.len(), || {
            batch::validate(records, &config.batch_rules, self.version, self.now_ms)
        })?;
        if batch.header.size() as u64 > config.segment_bytes {
            let why = "the batch is larger than the topic's segment.bytes";
            return Err(Rejection::new(ErrorCode::RECORD_LIST_TOO_LARGE, why));
        }
        if batch.header.is_transactional() && !self.is_transactional {
            return Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED.into());
        }
        Ok((route, batch))
    }
}

fn append(
    shard: &Shard,
    id: PartitionId,
    batch: Batch,
    acks: Acks,
    receipts: &Rc<Receipts>,
    now_ms: i64,
) {
    match shard.partition(id) {
        Ok(partition) => partition.append(batch, acks, receipts, now_ms),
        Err(code) => receipts.push(Outcome::refused(code)),
    }
}

/// The appends run as the job arrives, so they keep the order of this connection's requests.
fn forward(
    shard: &Shard,
    core: CoreId,
    batches: Vec<(usize, (PartitionId, Batch))>,
    acks: Acks,
    receipts: Rc<Receipts>,
) {
    let (places, batches): (Vec<_>, Vec<_>) = batches.into_iter().unzip();
    let asked = shard.node.cores.ask(&shard.io, core, move |owner| {
        let (there, now_ms) = (Receipts::new(batches.len(), None), owner.io.wall_ms());
        batches.into_iter().for_each(|(id, batch)| append(&owner, id, batch, acks, &there, now_ms));
        there.close();
        async move {
            there.done().await;
            there.take()
        }
    });
    settle_later(shard, places, asked, receipts);
}

fn settle_later(
    shard: &Shard,
    places: Vec<usize>,
    outcomes: impl Future<Output = Option<Outcomes>> + 'static,
    receipts: Rc<Receipts>,
) {
    shard.io.spawn(async move {
        let mut outcomes = outcomes.await.into_iter().flatten();
        for place in places {
            receipts.settle(
                place,
                outcomes
                    .next()
                    .unwrap_or_else(|| Outcome::refused(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
            );
        }
    });
}

impl Pending for PendingProduce<'_> {
    fn receipts(&self) -> &Receipts {
        &self.receipts
    }

    fn finish(self, output: &mut Output) -> Result<(), Closed> {
        let (outcomes, stats) = (self.receipts.take(), &self.shard.requests);
        stats.record(ApiKey::PRODUCE, self.shard.io.now() - self.began);
        for rejection in outcomes.iter().filter_map(|outcome| outcome.result.as_ref().err()) {
            stats.count_error(ApiKey::PRODUCE, rejection.code);
        }
        let mut outcomes = outcomes.into_iter();
        if !self.wants_reply {
            return if outcomes.all(|outcome| outcome.result.is_ok()) {
                Ok(())
            } else {
                Err(Closed::UnacknowledgedFailure)
            };
        }
        let topics = self.topics.into_iter().filter(|topic| !topic.partition_data.is_empty());
        let responses = topics.map(|topic| {
            let partitions = topic.partition_data.iter().zip(&mut outcomes);
            let partition_responses = partitions
                .map(|(partition, outcome)| describe(partition.index, outcome, self.version));
            TopicProduceResponse {
                partition_responses: partition_responses.collect(),
                name: topic.name,
                topic_id: topic.topic_id,
            }
        });
        let mut response = ProduceResponse {
            responses: responses.collect(),
            throttle_time_ms: self.throttle_time_ms,
            ..Default::default()
        };
        if self.version >= FIRST_WITH_LEADER_HINTS {
            self.shard.with_view(|view| {
                name_leaders(
                    LeaderHints::new(&view.image, self.listener),
                    &mut response,
                    self.version,
                )
            });
        }
        frame::encode_response::<ProduceRequest>(
            &mut output.encoder,
            self.correlation_id,
            self.version,
            &response,
        );
        Ok(())
    }
}

fn name_leaders(mut hints: LeaderHints<'_>, response: &mut ProduceResponse, version: i16) {
    for topic in &mut response.responses {
        for partition in topic
            .partition_responses
            .iter_mut()
            .filter(|partition| LeaderHints::helps_with(partition.error_code))
        {
            let key = if version >= FIRST_WITH_TOPIC_IDS {
                TopicKey::Id(topic.topic_id)
            } else {
                TopicKey::Name(topic.name.clone())
            };
            if let Some((leader_id, leader_epoch)) = hints.leader_of(&key, partition.index) {
                partition.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
    }
    let endpoints = hints.endpoints.into_iter();
    response.node_endpoints.extend(endpoints.map(|(node_id, host, port, rack)| NodeEndpoint {
        node_id,
        host,
        port,
        rack,
    }));
}

fn describe(index: i32, outcome: Outcome, version: i16) -> PartitionProduceResponse {
    let log_start_offset = outcome.log_start_offset.map_or(-1, |offset| offset.0);
    let blank = PartitionProduceResponse { index, log_start_offset, ..Default::default() };
    match outcome.result {
        Ok((base_offset, log_append_time_ms)) => {
            PartitionProduceResponse { base_offset: base_offset.0, log_append_time_ms, ..blank }
        }
        Err(rejection) => {
            let Rejection { code, message, record_errors } = *rejection;
            let record_errors =
                record_errors.into_iter().map(|(batch_index, message)| BatchIndexAndErrorMessage {
                    batch_index,
                    batch_index_error_message: Some(message.into()),
                });
            PartitionProduceResponse {
                error_code: match code {
                    ErrorCode::KAFKA_STORAGE_ERROR if version < FIRST_WITH_STORAGE_ERROR => {
                        ErrorCode::NOT_LEADER_OR_FOLLOWER
                    }
                    code => code,
                },
                base_offset: -1,
                record_errors: record_errors.collect(),
                error_message: message.map(Str::from),
                ..blank
            }
        }
    }
}
