//! Rebuilds a machine from its partition, in slices between which the core does other work.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{DecodeError, ErrorCode, LeaderEpoch, Offset};
use corelane_storage::Disk;

use super::{Machine, machine::Damage};
use crate::{partition::Partition, shard::Shard};

const SLICE_BYTES: usize = 128 << 10;
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("reading at offset {0} gave {1}")]
    Read(Offset, ErrorCode),
    #[error("the batch at offset {0} is damaged: {1}")]
    Damaged(Offset, Damage),
    #[error(
        "the batch at offset {0} holds a record of format version {1}, which is newer than this \
         Corelane; upgrade Corelane"
    )]
    NewerFormat(Offset, i16),
    #[error("compaction has removed tombstones meanwhile; raise the topic's delete.retention.ms")]
    Overtaken,
}

/// Gives the machine and the end of what it has seen. A partial state is never served.
pub(super) async fn load<M: Machine>(
    shard: &Shard,
    partition: &Rc<Partition>,
    epoch: LeaderEpoch,
) -> (M, Offset) {
    loop {
        let mut machine = M::new(&shard.node.config, epoch, shard.io.random());
        match replay_log(shard, partition, &mut machine).await {
            Ok(end) => return (machine, end),
            Err(error) => {
                tracing::error!("cannot load {}-{}: {error}", M::TOPIC, partition.id.index);
                shard.io.sleep(RETRY_AFTER).await;
            }
        }
    }
}

async fn replay_log<M: Machine>(
    shard: &Shard,
    partition: &Rc<Partition>,
    machine: &mut M,
) -> Result<Offset, LoadError> {
    let (mut next, ..) = partition.offsets();
    let (clean_end, _) = partition.compacted_ends();
    while next < partition.offsets().2 {
        let read = partition.read_batches(next, SLICE_BYTES).await;
        // A record that was replayed may have lost its tombstone or marker.
        if partition.compacted_ends().1 > clean_end.max(next) {
            return Err(LoadError::Overtaken);
        }
        for batch in read.map_err(|code| LoadError::Read(next, code))? {
            let at = batch.header.base_offset;
            machine.replay_batch(&batch).map_err(|damage| match damage {
                Damage::Record(DecodeError::UnsupportedVersion(version)) => {
                    LoadError::NewerFormat(at, version)
                }
                damage => LoadError::Damaged(at, damage),
            })?;
            next = batch.header.next_offset();
        }
        shard.io.pause().await;
    }
    Ok(next)
}
