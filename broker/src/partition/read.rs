//! Answers one partition's part of a fetch.

use corelane_protocol::{ErrorCode, LeaderEpoch, Offset};
use corelane_storage::{LogState, ReadLimit, Slice, StorageError};

use super::Partition;
use crate::{platform::File, quota::Claim};

/// Below this size, a copy that joins the reply's other bytes costs less than a `sendfile`.
const COPY_BELOW_BYTES: usize = 8 * 1024;
/// What one fetch may copy on one core. Bytes that stay in files cost no memory.
const MAX_COPIED_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FetchQuery {
    pub(crate) offset: Offset,
    pub(crate) max_bytes: usize,
    pub(crate) leader_epoch: Option<LeaderEpoch>,
    pub(crate) last_fetched_epoch: Option<LeaderEpoch>,
}

/// What a fetch may still take from one core.
pub(crate) struct ReadBudget {
    bytes: usize,
    copied_bytes: usize,
    has_records: bool,
}

impl ReadBudget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, copied_bytes: 0, has_records: false }
    }
}

pub(crate) struct Fetched {
    pub(crate) high_watermark: Offset,
    pub(crate) log_start_offset: Offset,
    /// Where the client's idea of the log parts from it.
    pub(crate) diverging: Option<(LeaderEpoch, Offset)>,
    pub(crate) records: Slice<File>,
    /// Whether waiting would not make the reply larger, although there is more to read.
    pub(crate) is_cut_short: bool,
    _lent_file: Option<Claim>,
}

impl Partition {
    pub(crate) async fn fetch(
        &self,
        query: FetchQuery,
        budget: &mut ReadBudget,
    ) -> Result<Fetched, ErrorCode> {
        let high_watermark = self
            .with(|state| state.check_leader(query.leader_epoch).map(|_| state.high_watermark))?;
        let (log_start_offset, diverging) = self.log.with(|log| {
            check_position(log, query).map(|diverging| (log.start_offset(), diverging))
        })?;
        let mut fetched = Fetched {
            high_watermark,
            log_start_offset,
            diverging,
            records: Slice::default(),
            is_cut_short: false,
            _lent_file: None,
        };
        if diverging.is_none() && query.offset < high_watermark {
            self.read_records(query, budget, &mut fetched).await.map_err(|error| match error {
                StorageError::Gone => self
                    .with(|state| state.check_leader(None))
                    .err()
                    .unwrap_or(ErrorCode::OFFSET_OUT_OF_RANGE),
                error => self.report_read_error(&error),
            })?;
        }
        Ok(fetched)
    }

    async fn read_records(
        &self,
        query: FetchQuery,
        budget: &mut ReadBudget,
        fetched: &mut Fetched,
    ) -> Result<(), StorageError> {
        if budget.copied_bytes >= MAX_COPIED_BYTES {
            fetched.is_cut_short = true;
            return Ok(());
        }
        let at_least_one = !budget.has_records;
        let limit = ReadLimit {
            below: fetched.high_watermark,
            max_bytes: query.max_bytes.min(budget.bytes),
            at_least_one,
        };
        let mut records = self.log.read(query.offset, limit).await?;
        fetched.is_cut_short = records.more_in_next_segment;
        if let Some(range) = &records.in_file {
            fetched._lent_file = (range.len >= COPY_BELOW_BYTES)
                .then(|| self.store.core.lent_files.claim())
                .flatten();
            if fetched._lent_file.is_none() {
                fetched.is_cut_short |= records.len() > MAX_COPIED_BYTES;
                records.limit(MAX_COPIED_BYTES, true);
                let first_batch_bytes = records.first_batch_bytes;
                records = Slice {
                    in_memory: self.log.load(records).await?,
                    first_batch_bytes,
                    ..Slice::default()
                };
            }
        }
        budget.bytes = budget.bytes.saturating_sub(records.len());
        budget.copied_bytes += records.in_memory.len();
        budget.has_records |= !records.is_empty();
        fetched.records = records;
        Ok(())
    }

    pub(super) fn report_read_error(&self, error: &StorageError) -> ErrorCode {
        tracing::error!("cannot read {}: {error}", self.name);
        ErrorCode::KAFKA_STORAGE_ERROR
    }
}

/// Returns the end of the epoch in which the client left this log's history, if it has.
fn check_position(
    log: &LogState,
    query: FetchQuery,
) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
    if query.offset < log.start_offset() {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    }
    if let Some(last_fetched) = query.last_fetched_epoch {
        let (epoch, end) = log.end_of_epoch(last_fetched).ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
        if epoch < last_fetched || end < query.offset {
            return Ok(Some((epoch, end)));
        }
    }
    if query.offset > log.end_offset() { Err(ErrorCode::OFFSET_OUT_OF_RANGE) } else { Ok(None) }
}
