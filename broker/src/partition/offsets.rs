//! Answers questions about a partition's offsets: its ends, points in time and epochs.

use std::rc::Rc;

use corelane_protocol::{ErrorCode, LeaderEpoch, Offset};
use corelane_storage::{StorageError, TimedOffset};

use super::Partition;
use crate::platform::Instant;

#[derive(Clone, Copy, Debug)]
pub(crate) enum QueryTarget {
    Earliest,
    Latest,
    MaxTimestamp,
    /// The newest offset in tiered storage, of which there is none.
    LatestTiered,
    AtOrAfter(i64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OffsetQuery {
    pub(crate) target: QueryTarget,
    pub(crate) leader_epoch: Option<LeaderEpoch>,
    pub(crate) is_read_committed: bool,
}

impl Partition {
    pub(crate) async fn find_offset(
        self: &Rc<Self>,
        query: OffsetQuery,
    ) -> Result<Option<TimedOffset>, ErrorCode> {
        let readable_end = || match query.is_read_committed {
            true => self.log.with(|log| log.stable_offset()),
            false => self.with(|state| state.high_watermark),
        };
        loop {
            let (epoch, is_complete) = self.with(|state| {
                let epoch = state.check_leader(query.leader_epoch)?;
                // Until then the previous leader may have shown clients a higher one.
                let is_complete = state
                    .leadership
                    .as_ref()
                    .is_some_and(|leadership| state.high_watermark >= leadership.epoch_start);
                Ok::<_, ErrorCode>((epoch, is_complete))
            })?;
            let untimed = |offset, leader_epoch| {
                Ok(Some(TimedOffset { offset, timestamp: -1, leader_epoch }))
            };
            let timestamp = match query.target {
                QueryTarget::Latest if !is_complete => return Err(ErrorCode::OFFSET_NOT_AVAILABLE),
                QueryTarget::Latest => return untimed(readable_end(), epoch),
                QueryTarget::Earliest => {
                    return self.log.with(|log| {
                        untimed(
                            log.start_offset(),
                            log.epoch_at(log.start_offset()).unwrap_or(LeaderEpoch(-1)),
                        )
                    });
                }
                QueryTarget::LatestTiered => None,
                QueryTarget::MaxTimestamp => self.log.with(|log| log.max_timestamp()),
                QueryTarget::AtOrAfter(timestamp) => Some(timestamp),
            };
            let Some(timestamp) = timestamp else { return Ok(None) };
            match self
                .log
                .find_timestamp(timestamp, self.store.core.config.message_max_inflated_bytes)
                .await
            {
                Ok(Some(found)) if found.offset < readable_end() => {
                    return Ok(Some(found));
                }
                Ok(_) if is_complete => return Ok(None),
                Ok(_) => return Err(ErrorCode::OFFSET_NOT_AVAILABLE),
                // Retention took the segment meanwhile, so the answer now lies in a later one.
                Err(StorageError::Gone) => {}
                Err(error) => return Err(self.report_read_error(&error)),
            }
        }
    }

    pub(crate) async fn end_of_epoch(
        self: &Rc<Self>,
        epoch: LeaderEpoch,
        believed: Option<LeaderEpoch>,
        deadline: Instant,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let own_epoch = self.with(|state| state.check_leader(believed))?;
        if epoch > own_epoch {
            self.vouch_for_end(own_epoch, deadline).await?;
        }
        Ok(self.log.with(|log| log.end_of_epoch(epoch)).filter(|_| epoch.0 >= 0))
    }
}
