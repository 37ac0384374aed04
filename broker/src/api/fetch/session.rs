//! Fetch sessions (KIP-227): the broker remembers the partitions, and both sides send only changes.
//!
//! A session lives with its connection, so it needs no lock and ends when the client goes away.

use std::collections::BTreeMap;

use corelane_protocol::{
    ErrorCode, Offset, Str, Uuid,
    messages::fetch::{FetchRequest, PartitionData},
};
use rustc_hash::FxHashMap;

use super::FIRST_WITH_TOPIC_IDS;
use crate::{
    api::routing::optional_epoch,
    partition::FetchQuery,
    quota::{Claim, Quota},
    shard::{FetchMemory, Share, TopicKey},
};

const EPOCH_TO_OPEN: i32 = 0;
const EPOCH_WITHOUT_SESSION: i32 = -1;
/// Only a proxy has use for more than one.
const MAX_SESSIONS_PER_CONNECTION: usize = 8;
const MAX_PARTITIONS_PER_SESSION: usize = 100_000;
/// No topic has a longer name, so the rest of one is not worth keeping.
const MAX_NAME_CHARS: usize = 256;

/// What a partition costs in a session and in a parked fetch, without its topic's name.
const BYTES_PER_PARTITION: usize = 320;
/// Every fetch may hold this much without asking.
const UNCOUNTED_BYTES: usize = 4096;

/// Least recently used first.
#[derive(Default)]
pub(crate) struct FetchSessions(Vec<Session>);

/// The partitions of a fetch, in the order in which they are served.
#[derive(Default)]
pub(super) struct Session {
    /// `None` for a fetch without a session.
    slot: Option<(i32, Claim)>,
    next_epoch: i32,
    uses_topic_ids: bool,
    pub(super) is_incremental: bool,
    by_turn: BTreeMap<u64, Entry>,
    turns: FxHashMap<(TopicKey, i32), u64>,
    last_turn: u64,
    longest_name: usize,
    memory: Option<Share>,
}

pub(super) struct Entry {
    pub(super) topic: TopicKey,
    pub(super) partition: i32,
    pub(super) query: FetchQuery,
    /// The high watermark, stable offset and log start offset that the client last heard.
    told: Option<(i64, i64, i64)>,
}

impl FetchSessions {
    /// Takes out the session that `request` continues or starts. Give it back with `keep`.
    pub(super) fn begin(
        &mut self,
        request: &FetchRequest,
        version: i16,
        slots: &Quota,
        random: u64,
    ) -> Result<Session, ErrorCode> {
        let uses_topic_ids = version >= FIRST_WITH_TOPIC_IDS;
        let place = self.0.iter().position(|session| session.id() == request.session_id);
        let mut session = match (request.session_epoch, place) {
            (epoch @ (EPOCH_TO_OPEN | EPOCH_WITHOUT_SESSION), _) => {
                place.map(|place| self.0.remove(place));
                let claim = (epoch == EPOCH_TO_OPEN).then(|| slots.claim()).flatten();
                Session {
                    slot: claim.map(|claim| (self.unused_id(random), claim)),
                    uses_topic_ids,
                    ..Session::default()
                }
            }
            (_, None) => return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            (epoch, Some(place)) if epoch != self.0[place].next_epoch => {
                return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
            }
            (_, Some(place)) if uses_topic_ids != self.0[place].uses_topic_ids => {
                return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
            }
            (_, Some(place)) => Session { is_incremental: true, ..self.0.remove(place) },
        };
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.update(request);
        let is_too_large = session.turns.len() > MAX_PARTITIONS_PER_SESSION;
        if is_too_large && session.is_incremental {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        } else if is_too_large || (session.is_incremental && session.turns.is_empty()) {
            session.slot = None;
        }
        Ok(session)
    }

    pub(super) fn keep(&mut self, session: Session) {
        if session.slot.is_some() {
            self.0.drain(..self.0.len().saturating_sub(MAX_SESSIONS_PER_CONNECTION - 1));
            self.0.push(session);
        }
    }

    fn unused_id(&self, random: u64) -> i32 {
        let mut candidates =
            (0..).map(|step| (random.wrapping_add(step) % i32::MAX as u64) as i32 + 1);
        candidates.find(|id| self.0.iter().all(|session| session.id() != *id)).unwrap_or(1)
    }
}

impl Session {
    /// Zero stands for none.
    pub(super) fn id(&self) -> i32 {
        self.slot.as_ref().map_or(0, |(id, _)| *id)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.by_turn.values()
    }

    /// Returns whether there is memory to keep these partitions. If not, the fetch must be answered
    /// at once and leaves no session. A client that loses its session starts over.
    pub(super) fn find_memory(&mut self, memory: &FetchMemory) -> Result<bool, ErrorCode> {
        let needed = self.turns.len() * (BYTES_PER_PARTITION + self.longest_name);
        let held = self.memory.as_ref().map_or(0, |share| share.bytes);
        if needed == held {
            return Ok(true);
        }
        self.memory = None;
        if needed <= UNCOUNTED_BYTES {
            return Ok(true);
        }
        self.memory = memory.claim(needed);
        match (&self.memory, self.is_incremental) {
            (Some(_), _) => Ok(true),
            (None, true) => Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            (None, false) => {
                self.slot = None;
                Ok(false)
            }
        }
    }

    /// Copies the name, which would otherwise keep its whole request in memory.
    fn key(&self, name: &Str, id: Uuid) -> TopicKey {
        match self.uses_topic_ids {
            true => TopicKey::Id(id),
            false => TopicKey::Name(name.chars().take(MAX_NAME_CHARS).collect::<String>().into()),
        }
    }

    fn update(&mut self, request: &FetchRequest) {
        for asked in &request.topics {
            let topic = self.key(&asked.topic, asked.topic_id);
            if let TopicKey::Name(name) = &topic {
                self.longest_name = self.longest_name.max(name.len());
            }
            for wanted in &asked.partitions {
                let query = FetchQuery {
                    offset: Offset(wanted.fetch_offset),
                    max_bytes: wanted.partition_max_bytes.max(0) as usize,
                    // Only a fetch takes every negative epoch for none.
                    leader_epoch: optional_epoch(wanted.current_leader_epoch.max(-1)),
                    last_fetched_epoch: optional_epoch(wanted.last_fetched_epoch.max(-1)),
                };
                self.last_turn += 1;
                let turn =
                    *self.turns.entry((topic.clone(), wanted.partition)).or_insert(self.last_turn);
                let new = || Entry {
                    topic: topic.clone(),
                    partition: wanted.partition,
                    query,
                    told: None,
                };
                self.by_turn.entry(turn).or_insert_with(new).query = query;
            }
        }
        for forgotten in request.forgotten_topics_data.iter().filter(|_| self.is_incremental) {
            let topic = self.key(&forgotten.topic, forgotten.topic_id);
            for partition in &forgotten.partitions {
                self.turns
                    .remove(&(topic.clone(), *partition))
                    .and_then(|turn| self.by_turn.remove(&turn));
            }
        }
    }

    /// Takes an answer for each entry, in order, and returns those that the client must hear.
    /// Partitions that were served go to the back, so that a busy one starves no other.
    pub(super) fn conclude(
        &mut self,
        answers: Vec<PartitionData>,
    ) -> Vec<(TopicKey, PartitionData)> {
        let (mut news, mut served) = (Vec::new(), Vec::new());
        for ((turn, entry), answer) in self.by_turn.iter_mut().zip(answers) {
            let has_records = !answer.records.is_empty();
            let must_hear = has_records
                || answer.diverging_epoch.epoch >= 0
                || answer.preferred_read_replica >= 0;
            let now = (answer.error_code == ErrorCode::NONE).then_some((
                answer.high_watermark,
                answer.last_stable_offset,
                answer.log_start_offset,
            ));
            if std::mem::replace(&mut entry.told, now) != now || now.is_none() || must_hear {
                news.push((entry.topic.clone(), answer));
            }
            served.extend((has_records && self.slot.is_some()).then_some(*turn));
        }
        for entry in served.iter().filter_map(|turn| self.by_turn.remove(turn)).collect::<Vec<_>>()
        {
            self.last_turn += 1;
            self.turns.insert((entry.topic.clone(), entry.partition), self.last_turn);
            self.by_turn.insert(self.last_turn, entry);
        }
        news
    }
}
