//! Runs work on another core of this node.

use std::{
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::Shard;
use crate::platform::{Io, ReplyTo, Sender};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CoreId(pub(crate) usize);

pub(crate) type Job = Box<dyn FnOnce(&Rc<Shard>) + Send>;

/// Every core's mailbox. Each job stands for a request in flight, a connection or a metadata
/// change, and those are limited where they start.
#[derive(Clone)]
pub(crate) struct Cores {
    mailboxes: Arc<[Sender<Job>]>,
    /// Whether each core is kept for certain topics.
    reserved: Arc<[AtomicBool]>,
}

impl Cores {
    pub(crate) fn new(mailboxes: Vec<Sender<Job>>) -> Self {
        let reserved = mailboxes.iter().map(|_| AtomicBool::new(false)).collect();
        Self { mailboxes: mailboxes.into(), reserved }
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = CoreId> + Clone + use<> {
        (0..self.mailboxes.len()).map(CoreId)
    }

    /// The cores for new connections, in turn and without end. One that is reserved gets only those
    /// which come to it for its partitions.
    pub(crate) fn in_turn(&self) -> impl Iterator<Item = CoreId> {
        let is_reserved = |core: CoreId| self.reserved[core.0].load(Relaxed);
        self.all().cycle().filter(move |core| !is_reserved(*core) || self.all().all(is_reserved))
    }

    pub(super) fn set_reserved(&self, core: CoreId, is_reserved: bool) {
        self.reserved[core.0].store(is_reserved, Relaxed);
    }

    pub(super) fn queued_jobs(&self, core: CoreId) -> usize {
        self.mailboxes[core.0].queued()
    }

    /// Jobs from one core to another run in the order in which they were posted.
    pub(crate) fn post(&self, core: CoreId, job: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.mailboxes[core.0].send(Box::new(job));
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
