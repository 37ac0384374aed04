//! Runs work on another core of this node.

use std::{rc::Rc, sync::Arc};

use super::Shard;
use crate::platform::{Io, ReplyTo, Sender};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CoreId(pub(crate) usize);

pub(crate) type Job = Box<dyn FnOnce(&Rc<Shard>) + Send>;

/// Every core's mailbox. Each job stands for a request in flight, a connection or a metadata
/// change, and those are limited where they start.
#[derive(Clone)]
pub(crate) struct Cores(Arc<[Sender<Job>]>);

impl Cores {
    pub(crate) fn new(mailboxes: Vec<Sender<Job>>) -> Self {
        Self(mailboxes.into())
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = CoreId> + Clone + use<> {
        (0..self.0.len()).map(CoreId)
    }

    pub(super) fn queued_jobs(&self, core: CoreId) -> usize {
        self.0[core.0].queued()
    }

    /// Jobs from one core to another run in the order in which they were posted.
    pub(crate) fn post(&self, core: CoreId, job: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.0[core.0].send(Box::new(job));
    }

    /// Posts at once. `start` runs in the order of posting, and its future as a task of its own.
    /// The answer is `None` if that core has stopped.
    pub(crate) fn ask<Start, Work>(
        &self,
        io: &Io,
        core: CoreId,
        start: Start,
    ) -> impl Future<Output = Option<Work::Output>> + use<Start, Work>
    where
        Start: FnOnce(Rc<Shard>) -> Work + Send + 'static,
        Work: Future<Output: Send> + 'static,
    {
        let (reply_to, answer) = io.reply();
        self.post(core, move |shard| {
            let work = start(shard.clone());
            shard.io.spawn(answer_with(work, reply_to));
        });
        answer
    }
}

/// A function of its own, so that the task's name shows that of `work`.
async fn answer_with<Work: Future>(work: Work, reply_to: ReplyTo<Work::Output>) {
    reply_to.send(work.await);
}
