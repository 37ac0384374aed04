//! The checking consumer's membership of a group.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::member::{Group, Member};
use crate::cluster::Cluster;
use crate::workload::GroupProtocol;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);

/// Keeps the group's only member on a thread of its own, so that no heartbeat holds up the load.
pub struct Seat {
    positions: Option<Sender<Vec<i64>>>,
    committed: Receiver<Result<Vec<i64>>>,
    thread: Option<JoinHandle<()>>,
}

impl Seat {
    /// Returns once all partitions of the topic are assigned.
    pub fn take(
        cluster: &mut Cluster,
        id: &str,
        protocol: GroupProtocol,
        (topic, partitions): (&str, usize),
    ) -> Result<Self> {
        let group = Group::find(cluster, id, protocol, (topic, partitions))?;
        let mut member = Member::connect(&group)?;
        member.join_alone()?;
        let ((positions, to_commit), (replies, committed)) = (channel(), channel());
        let thread = std::thread::spawn(move || {
            if let Err(error) = serve(member, &to_commit, &replies) {
                let _ = replies.send(Err(error));
            }
        });
        Ok(Self { positions: Some(positions), committed, thread: Some(thread) })
    }

    /// Commits `positions`, and gives the offsets that the coordinator has afterwards.
    pub fn commit(&self, positions: &[i64]) -> Result<Vec<i64>> {
        if let Some(sender) = &self.positions {
            // A member that has failed left its reason in the other channel.
            let _ = sender.send(positions.to_vec());
        }
        self.committed.recv().context("the consumer has left its group")?
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.positions = None;
        self.thread.take().map(JoinHandle::join);
    }
}

fn serve(
    mut member: Member,
    to_commit: &Receiver<Vec<i64>>,
    replies: &Sender<Result<Vec<i64>>>,
) -> Result<()> {
    let mut last_heartbeat = Instant::now();
    loop {
        if last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL {
            member.stay_alone()?;
            last_heartbeat = Instant::now();
        }
        match to_commit.recv_timeout(HEARTBEAT_INTERVAL.saturating_sub(last_heartbeat.elapsed())) {
            Ok(positions) => {
                member.start_commit(positions.into_iter())?;
                member.finish_commit()?;
                let _ = replies.send(member.committed_offsets());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return member.leave(),
        }
    }
}
