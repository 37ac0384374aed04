//! Fetch: gathers file ranges from the cores that own them, waiting for records if asked to.

mod session;

use std::{rc::Rc, time::Duration};

use corelane_protocol::{
    ApiKey, ErrorCode, Records, Str,
    messages::fetch::{
        AbortedTransaction, EpochEndOffset, FetchRequest, FetchResponse, FetchableTopicResponse,
        LeaderIdAndEpoch, NodeEndpoint, PartitionData,
    },
};
use corelane_quorum::client_quota::Measure;
use corelane_storage::PartitionId;

pub(crate) use self::session::FetchSessions;
use self::session::Session;
use super::{
    Call,
    leader_hint::LeaderHints,
    routing::{OnlyCore, guard, is_read_committed},
};
use crate::{
    partition::{FetchQuery, Fetched, ROLL_CALL_PATIENCE, Reader, Taken},
    platform::sync::Permit,
    security::Operation,
    shard::{CoreId, Route, Shard, TopicKey},
};

const FIRST_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_WITH_FOLLOWER_READS: i16 = 11;
const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_LEADER_HINTS: i16 = 16;

/// A parked fetch does not notice that its client has gone, so its wait is limited.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Leaves room for the rest of the reply, since a frame must stay below 2 GiB.
const MAX_RECORD_BYTES: i32 = 1 << 30;
/// About what each partition costs from being routed until it is encoded.
const WORKING_BYTES: usize = 1024;
/// A fetch of so few partitions never waits for that memory.
const FEW_PARTITIONS: usize = 16;

type Answer = Result<Fetched, ErrorCode>;

/// The records go to `gap_fillers`. Also returns the core that owns all the partitions, if one does.
pub(super) async fn handle(
    call: &Call<'_>,
    request: FetchRequest,
    sessions: &mut FetchSessions,
    gap_fillers: &mut Vec<Fetched>,
) -> (FetchResponse, Option<CoreId>) {
    let shard = call.shard;
    let is_read_committed = match is_read_committed(request.isolation_level) {
        Ok(is_read_committed) => is_read_committed,
        Err(error_code) => return (refuse(request, error_code, call.version), None),
    };
    // A session is several times the size of its request, so it is not built to stand in line.
    let named = request.topics.iter().map(|topic| topic.partitions.len()).sum();
    let mut reserved = reserve_to_work(shard, named).await;
    let mut session =
        match sessions.begin(&request, call.version, &shard.node.fetch_sessions, shard.io.random())
        {
            Ok(session) => session,
            Err(error_code) => return (FetchResponse { error_code, ..Default::default() }, None),
        };
    let allowance = call.throttle.fetch_allowance(shard);
    let max_bytes = (request.max_bytes.clamp(0, MAX_RECORD_BYTES) as usize)
        .min(call.config.fetch_max_bytes)
        .min(allowance);
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let longest_wait = match session.find_memory(&shard.fetch_memory) {
        Ok(true) => LONGEST_WAIT,
        Ok(false) => Duration::ZERO,
        Err(error_code) => return (FetchResponse { error_code, ..Default::default() }, None),
    };
    let deadline =
        shard.io.now() + Duration::from_millis(request.max_wait_ms.max(0) as u64).min(longest_wait);
    // Replicas do not fetch through this API, so whoever claims to be one is not.
    let is_replica = request.replica_id >= 0 || request.replica_state.replica_id >= 0;
    let rack = Some(Str::from(&*request.rack_id))
        .filter(|rack| !rack.is_empty() && call.config.reads_from_nearest_replica());
    let reader = Reader {
        max_bytes,
        may_use_followers: call.version >= FIRST_WITH_FOLLOWER_READS,
        is_read_committed,
        rack,
    };
    drop(request);

    let mut only_core = OnlyCore::default();
    let partitions = session.entries().count();
    let (answers, _working_memory) = loop {
        let working_memory = match reserved.take().filter(|_| partitions <= named) {
            None => reserve_to_work(shard, partitions).await,
            enough => enough,
        };
        let queries = route(call, &session, is_replica);
        queries.iter().flatten().for_each(|(route, _)| only_core.observe(route.core));
        let reader = reader.clone();
        let mut answers = shard
            .scatter(queries.iter().copied(), move |shard, queries| read(shard, queries, reader))
            .await;
        let bytes = trim(&mut answers, &session, max_bytes, allowance > 0);
        if bytes >= min_bytes || !is_worth_waiting(&answers) || shard.io.now() >= deadline {
            call.throttle.charge(shard, Measure::FetchedBytes, bytes as f64);
            break (answers, working_memory);
        }
        let seen = queries
            .iter()
            .zip(answers)
            .filter_map(|(query, answer)| Some((query.ok()?.0, answer.ok()?.high_watermark)));
        let seen = seen.collect();
        drop((queries, working_memory));
        shard.await_records(seen, min_bytes - bytes, deadline).await;
    };

    let described = session.entries().zip(answers).map(|(entry, answer)| {
        if let Err(code) = answer {
            shard.requests.count_error(ApiKey::FETCH, code);
        }
        let data = describe(entry.partition, &answer, call.version, is_read_committed);
        gap_fillers.extend(answer.ok().filter(|fetched| !fetched.records.is_empty()));
        data
    });
    let described = described.collect();
    let mut news = session.conclude(described);
    let node_endpoints = if call.version >= FIRST_WITH_LEADER_HINTS {
        name_leaders(call, &mut news)
    } else {
        Vec::new()
    };
    let response = FetchResponse {
        session_id: session.id(),
        responses: group_by_topic(news),
        node_endpoints,
        ..Default::default()
    };
    sessions.keep(session);
    (response, only_core.get())
}

async fn reserve_to_work(shard: &Shard, partitions: usize) -> Option<Permit> {
    match partitions {
        ..=FEW_PARTITIONS => None,
        _ => Some(shard.fetch_work.acquire(partitions * WORKING_BYTES).await),
    }
}

/// Versions with topic names carry the error on each partition too.
fn refuse(request: FetchRequest, error_code: ErrorCode, version: i16) -> FetchResponse {
    let named = request.topics.into_iter().filter(|_| version < FIRST_WITH_TOPIC_IDS);
    let responses = named.map(|asked| {
        let partitions = asked.partitions.iter().map(|it| never_read(it.partition, error_code));
        let partitions = partitions.collect();
        FetchableTopicResponse { topic: asked.topic, partitions, ..Default::default() }
    });
    let (session_id, responses) = (request.session_id, responses.collect());
    FetchResponse { error_code, session_id, responses, ..Default::default() }
}

/// Unlike an error from the partition itself, it has an empty list of aborted transactions.
fn never_read(partition_index: i32, error_code: ErrorCode) -> PartitionData {
    PartitionData {
        partition_index,
        error_code,
        high_watermark: -1,
        aborted_transactions: Some(Vec::new()),
        ..Default::default()
    }
}

fn route(
    call: &Call<'_>,
    session: &Session,
    is_replica: bool,
) -> Vec<Result<(Route, FetchQuery), ErrorCode>> {
    let access = call.access();
    let is_impostor = is_replica && !access.is_node();
    call.shard.with_view(|view| {
        let look_up = |key: &TopicKey| match key {
            _ if is_impostor => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
            _ if is_replica => view.topic(key),
            TopicKey::Name(name) => guard(access, Operation::Read, Some(name), view.topic(key)),
            TopicKey::Id(_) => guard(access, Operation::Read, None, view.topic(key)),
        };
        // A topic's partitions mostly follow each other.
        let mut last = None;
        let queries = session.entries().map(|entry| {
            let topic = match last {
                Some((key, topic)) if key == &entry.topic => topic,
                _ => last.insert((&entry.topic, look_up(&entry.topic))).1,
            };
            let route = topic?.route(entry.partition)?;
            if is_replica {
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
            } else {
                Ok((route, entry.query))
            }
        });
        queries.collect()
    })
}

async fn read(
    shard: Rc<Shard>,
    queries: Vec<(PartitionId, FetchQuery)>,
    reader: Reader,
) -> Vec<Answer> {
    let (mut answers, mut taken) =
        (Vec::with_capacity(queries.len()), Taken::nothing(&shard.fetch_memory));
    let deadline = shard.io.now() + ROLL_CALL_PATIENCE;
    for (id, query) in queries {
        let answer =
            async { shard.partition(id)?.fetch(query, &reader, &mut taken, deadline).await };
        answers.push(answer.await);
    }
    answers
}

/// Each core kept to the limits on its own. This makes them hold for all together: only the very
/// first batch may exceed one, if `is_one_due`. Returns the bytes that remain.
fn trim(answers: &mut [Answer], session: &Session, max_bytes: usize, is_one_due: bool) -> usize {
    let mut total = 0;
    for (entry, answer) in session.entries().zip(answers) {
        if let Ok(Fetched { records, .. }) = answer {
            records.limit(
                entry.query.max_bytes.min(max_bytes.saturating_sub(total)),
                total == 0 && is_one_due,
            );
            total += records.len();
        }
    }
    total
}

fn is_worth_waiting(answers: &[Answer]) -> bool {
    let can_grow = |fetched: &Fetched| {
        fetched.diverging.is_none() && fetched.nearer_replica.is_none() && !fetched.is_cut_short
    };
    !answers.is_empty() && answers.iter().all(|answer| answer.as_ref().is_ok_and(can_grow))
}

fn describe(
    partition_index: i32,
    answer: &Answer,
    version: i16,
    is_read_committed: bool,
) -> PartitionData {
    let blank = PartitionData {
        partition_index,
        high_watermark: -1,
        aborted_transactions: None,
        ..Default::default()
    };
    match answer {
        Ok(fetched) => PartitionData {
            high_watermark: fetched.high_watermark.0,
            last_stable_offset: fetched.stable_offset.0,
            log_start_offset: fetched.log_start_offset.0,
            preferred_read_replica: fetched.nearer_replica.map_or(-1, |replica| replica.0),
            aborted_transactions: is_read_committed.then(|| {
                let aborted = if fetched.records.is_empty() { &[] } else { &fetched.aborted[..] };
                let aborted = aborted.iter().map(|abort| AbortedTransaction {
                    producer_id: abort.producer_id,
                    first_offset: abort.first_offset.0,
                });
                aborted.collect()
            }),
            records: if fetched.records.is_empty() {
                Records::default()
            } else {
                Records::Gap(fetched.records.len())
            },
            diverging_epoch: fetched.diverging.map_or_else(Default::default, |(epoch, end)| {
                EpochEndOffset { epoch: epoch.0, end_offset: end.0 }
            }),
            ..blank
        },
        Err(ErrorCode::KAFKA_STORAGE_ERROR) if version < FIRST_WITH_STORAGE_ERROR => {
            PartitionData { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..blank }
        }
        Err(
            error_code @ (ErrorCode::TOPIC_AUTHORIZATION_FAILED
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::UNKNOWN_TOPIC_ID),
        ) => never_read(partition_index, *error_code),
        Err(error_code) => PartitionData { error_code: *error_code, ..blank },
    }
}

fn name_leaders(call: &Call<'_>, news: &mut [(TopicKey, PartitionData)]) -> Vec<NodeEndpoint> {
    call.shard.with_view(|view| {
        let mut hints = LeaderHints::new(&view.image, call.listener);
        for (topic, data) in
            news.iter_mut().filter(|(_, data)| LeaderHints::helps_with(data.error_code))
        {
            if let Some((leader_id, leader_epoch)) = hints.leader_of(topic, data.partition_index) {
                data.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
        hints
            .endpoints
            .into_iter()
            .map(|(node_id, host, port, rack)| NodeEndpoint { node_id, host, port, rack })
            .collect()
    })
}

/// Joins neighbours only, since the order of partitions is the order in which they were served.
fn group_by_topic(partitions: Vec<(TopicKey, PartitionData)>) -> Vec<FetchableTopicResponse> {
    let mut groups: Vec<(TopicKey, Vec<PartitionData>)> = Vec::new();
    for (topic, data) in partitions {
        match groups.last_mut().filter(|(last, _)| *last == topic) {
            Some((_, group)) => group.push(data),
            None => groups.push((topic, vec![data])),
        }
    }
    let topics = groups.into_iter().map(|(topic, partitions)| match topic {
        TopicKey::Name(topic) => FetchableTopicResponse { topic, partitions, ..Default::default() },
        TopicKey::Id(topic_id) => {
            FetchableTopicResponse { topic_id, partitions, ..Default::default() }
        }
    });
    topics.collect()
}
