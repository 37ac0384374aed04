//! Sends replies in request order, while later produces are already under way.

use std::{collections::VecDeque, future::poll_fn, pin::pin, task::Poll};

use bytes::Bytes;
use corelane_protocol::Encoder;
use futures_lite::future;

use super::{Closed, registry::Activity, reply_memory::ReplyMemory};
use crate::{
    partition::{Fetched, Receipts},
    platform::{Io, sync::Permit},
    transport::Stream,
};

const MAX_IN_FLIGHT: usize = 128;
/// About what a request holds until its reply is encoded, and what each of its batches adds.
const PENDING_BYTES: usize = 1024;
const PENDING_BATCH_BYTES: usize = 96;

/// Encoded replies, and the records for the gaps in them.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) encoder: Encoder,
    pub(crate) gap_fillers: Vec<Fetched>,
    /// Sent as they are, before what is in `encoder`.
    pub(crate) pieces: Vec<Bytes>,
}

/// A request whose batches have their places, and whose reply waits for them to be safe.
pub(crate) trait Pending {
    fn receipts(&self) -> &Receipts;
    /// Called once the receipts are done.
    fn finish(self, output: &mut Output) -> Result<(), Closed>;
}

pub(super) struct Replies<'a, P> {
    io: &'a Io,
    stream: &'a Stream,
    activity: &'a Activity,
    /// `None` for a leader, whose own window limits it.
    memory: Option<&'a ReplyMemory>,
    /// Taken ahead for the reply in `output`.
    reserved: Option<Permit>,
    pending: VecDeque<P>,
    pub(super) output: Output,
}

impl<'a, P: Pending> Replies<'a, P> {
    pub(super) fn new(
        io: &'a Io,
        stream: &'a Stream,
        activity: &'a Activity,
        memory: Option<&'a ReplyMemory>,
    ) -> Self {
        let (pending, output) = Default::default();
        Self { io, stream, activity, memory, reserved: None, pending, output }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub(super) fn push(&mut self, request: P) {
        self.pending.push_back(request);
    }

    /// Awaits `work`, and meanwhile sends the replies of produces as they finish.
    pub(super) async fn sending_during<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Closed> {
        let mut work = pin!(work);
        loop {
            let finished =
                poll_fn(|context| match (work.as_mut().poll(context), self.pending.front()) {
                    (Poll::Ready(result), _) => Poll::Ready(Some(result)),
                    (Poll::Pending, Some(oldest)) => {
                        oldest.receipts().poll_done(context).map(|()| None)
                    }
                    (Poll::Pending, None) => Poll::Pending,
                });
            if let Some(result) = finished.await {
                return Ok(result);
            }
            let (activity, is_client) = (self.activity, self.memory.is_some());
            let meanwhile = async {
                let result = work.as_mut().await;
                // A frame and its memory now wait for the client to read.
                activity.holds_replies.set(is_client);
                result
            };
            if let Some(result) = alongside(self.send_finished(), meanwhile).await? {
                return Ok(result);
            }
        }
    }

    pub(super) async fn make_room(&mut self) -> Result<(), Closed> {
        self.drain_to(MAX_IN_FLIGHT - 1).await
    }

    pub(super) async fn drain(&mut self) -> Result<(), Closed> {
        self.drain_to(0).await
    }

    async fn drain_to(&mut self, in_flight: usize) -> Result<(), Closed> {
        while self.pending.len() > in_flight {
            self.pending[0].receipts().done().await;
            self.send_finished().await?;
        }
        Ok(())
    }

    async fn send_finished(&mut self) -> Result<(), Closed> {
        let mut encoded = Ok(());
        while encoded.is_ok()
            && let Some(request) = self.pending.pop_front_if(|request| request.receipts().is_done())
        {
            encoded = request.finish(&mut self.output);
        }
        self.flush().await?;
        encoded
    }

    /// If the one reply in `output` is too large for now, drops it and waits until there is room.
    /// Returns whether it did, and so the reply must be made again.
    pub(super) async fn postpone_if_too_large(&mut self) -> bool {
        let bytes = self.output.encoder.len();
        let Some(memory) = self.memory.filter(|it| !it.has_room_for(bytes)) else { return false };
        self.output = Output::default();
        self.reserved = Some(memory.reserve(bytes).await);
        true
    }

    /// What stays in memory for as long as the client does not read. Records are counted apart.
    fn held_bytes(&self) -> usize {
        let pending = self.pending.iter().map(|request| request.receipts().batches());
        let pending: usize = pending.map(|it| PENDING_BYTES + it * PENDING_BATCH_BYTES).sum();
        pending + self.output.encoder.len() + size_of_val(&self.output.gap_fillers[..])
    }

    pub(super) async fn flush(&mut self) -> Result<(), Closed> {
        let counted = self.reserved.take().or_else(|| self.memory?.count(self.held_bytes()));
        if counted.is_some() {
            self.activity.last_progress.set(self.io.now());
            self.activity.holds_replies.set(true);
        }
        let (mut encoded, gaps) = self.output.encoder.take();
        let mut sent_through = 0;
        for (gap, fetched) in gaps.into_iter().zip(std::mem::take(&mut self.output.gap_fillers)) {
            assert_eq!(gap.len, fetched.records.len(), "records fill their gap exactly");
            self.output.pieces.push(encoded.split_to(gap.at - sent_through));
            sent_through = gap.at;
            if let Some(range) = &fetched.records.in_file {
                self.stream.send(self.io, &mut self.output.pieces, true).await?;
                self.stream.send_file(self.io, &range.file, range.position, range.len).await?;
                self.activity.last_progress.set(self.io.now());
            }
            self.output
                .pieces
                .extend(Some(fetched.records.in_memory).filter(|bytes| !bytes.is_empty()));
        }
        self.output.pieces.extend(Some(encoded).filter(|bytes| !bytes.is_empty()));
        if !self.output.pieces.is_empty() || self.stream.has_unsent() {
            self.stream.send(self.io, &mut self.output.pieces, false).await?;
            self.activity.last_progress.set(self.io.now());
        }
        self.activity.holds_replies.set(false);
        Ok(())
    }
}

/// Ends with `sending`, and gives the result of `work` if that has come by then. `work` may be first
/// in line for memory, so a client that does not read would otherwise hold up all the others.
async fn alongside<T>(
    sending: impl Future<Output = Result<(), Closed>>,
    work: impl Future<Output = T>,
) -> Result<Option<T>, Closed> {
    let mut result = None;
    let working = async {
        result = Some(work.await);
        future::pending::<Result<(), Closed>>().await
    };
    future::or(sending, working).await?;
    Ok(result)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::platform::sync::Semaphore;

    #[test]
    fn a_send_that_never_ends_does_not_block_the_line_for_memory() {
        let memory = Semaphore::new(10);
        let all = memory.try_acquire(10);
        let mut stuck = pin!(alongside(future::pending(), memory.acquire(1)));
        assert!(stuck.as_mut().now_or_never().is_none() && memory.has_waiters());

        drop(all);
        assert!(stuck.as_mut().now_or_never().is_none());

        assert!(memory.try_acquire(9).is_some());
    }
}
