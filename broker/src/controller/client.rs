//! How any core asks the controller.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use corelane_protocol::{BrokerId, ErrorCode};
use corelane_quorum::{
    CreatedTopic, DeletedTopic, Election, IsrChange, MorePartitions, NewTopic, PartitionName,
    PartitionState, QuorumState, Reassignment, Refusal, Reply, Request, TopicRef,
    acl::{Acl, AclFilter},
    scram::ScramChange,
    settings::SettingsChange,
};

use crate::{
    platform::{Instant, Io, ReplyTo, Sender},
    quota::{Claim, Quota},
};

/// How many requests may be unanswered at once, over all cores. Further ones wait with their caller.
pub(super) const QUEUE_SLOTS: usize = 256;
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(5);
/// For requests that set no limit of their own.
const DEFAULT_TIMEOUT_MS: i32 = 30_000;

pub(super) struct Command {
    pub request: Request,
    pub deadline: Instant,
    pub asker: Asker,
}

/// What all clients and the driver see.
pub(super) struct Shared {
    slots: Quota,
    is_closed: AtomicBool,
    broker_epoch: AtomicI64,
}

impl Default for Shared {
    fn default() -> Self {
        let (is_closed, broker_epoch) = Default::default();
        Self { slots: Quota::new(QUEUE_SLOTS), is_closed, broker_epoch }
    }
}

impl Shared {
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn set_broker_epoch(&self, epoch: i64) {
        self.broker_epoch.store(epoch, Relaxed);
    }
}

/// The way back to whoever asked. Dropping it tells them that the outcome is unknown.
pub(super) struct Asker {
    reply_to: ReplyTo<Reply>,
    _slot: Claim,
}

impl Asker {
    pub fn answer(self, reply: Reply) {
        self.reply_to.send(reply);
    }
}

/// A change is answered once every core of this node serves it.
///
/// A method that takes a list gives one result for each item, in order, unless the request fails
/// as a whole. A `timeout_ms` below 1 stands for the default.
#[derive(Clone)]
pub(crate) struct ControllerClient {
    pub(super) commands: Sender<Command>,
    pub(super) shared: Arc<Shared>,
    pub(super) broker: BrokerId,
}

type EachResult<T> = Result<Vec<Result<T, Refusal>>, Refusal>;

impl ControllerClient {
    pub(crate) async fn create_topics(
        &self,
        io: &Io,
        topics: Vec<NewTopic>,
        validate_only: bool,
        timeout_ms: i32,
    ) -> EachResult<CreatedTopic> {
        match self.ask(io, Request::CreateTopics { topics, validate_only }, timeout_ms).await {
            Reply::TopicsCreated(results) => Ok(results),
            other => Err(refusal_in(other)),
        }
    }

    pub(crate) async fn delete_topics(
        &self,
        io: &Io,
        topics: Vec<TopicRef>,
        timeout_ms: i32,
    ) -> EachResult<DeletedTopic> {
        match self.ask(io, Request::DeleteTopics(topics), timeout_ms).await {
            Reply::TopicsDeleted(results) => Ok(results),
            other => Err(refusal_in(other)),
        }
    }

    pub(crate) async fn create_partitions(
        &self,
        io: &Io,
        topics: Vec<MorePartitions>,
        validate_only: bool,
        timeout_ms: i32,
    ) -> EachResult<()> {
        self.ask_for_each(io, Request::CreatePartitions { topics, validate_only }, timeout_ms).await
    }

    pub(crate) async fn change_settings(
        &self,
        io: &Io,
        changes: Vec<SettingsChange>,
        validate_only: bool,
    ) -> EachResult<()> {
        let request = Request::ChangeSettings { changes, validate_only };
        self.ask_for_each(io, request, DEFAULT_TIMEOUT_MS).await
    }

    pub(crate) async fn create_acls(&self, io: &Io, acls: Vec<Acl>) -> EachResult<()> {
        self.ask_for_each(io, Request::CreateAcls(acls), DEFAULT_TIMEOUT_MS).await
    }

    pub(crate) async fn delete_acls(
        &self,
        io: &Io,
        filters: Vec<AclFilter>,
    ) -> EachResult<Vec<Acl>> {
        match self.ask(io, Request::DeleteAcls(filters), DEFAULT_TIMEOUT_MS).await {
            Reply::AclsDeleted(deleted) => Ok(deleted.into_iter().map(Ok).collect()),
            other => Err(refusal_in(other)),
        }
    }

    /// After a refusal of the whole, any of the changes may still take effect.
    pub(crate) async fn alter_isr(&self, io: &Io, changes: Vec<IsrChange>) -> EachResult<()> {
        let (broker, broker_epoch) = (self.broker, self.broker_epoch());
        let request = Request::AlterIsr { broker, broker_epoch, changes };
        self.ask_for_each(io, request, DEFAULT_TIMEOUT_MS).await
    }

    pub(crate) async fn alter_scram(&self, io: &Io, changes: Vec<ScramChange>) -> EachResult<()> {
        self.ask_for_each(io, Request::AlterScram(changes), DEFAULT_TIMEOUT_MS).await
    }

    /// It changes only if the broker is unregistered while it runs.
    pub(crate) fn broker_epoch(&self) -> i64 {
        self.shared.broker_epoch.load(Relaxed)
    }

    /// Starts or cancels moves. Each ends by itself once its new replicas are in sync.
    pub(crate) async fn reassign(
        &self,
        io: &Io,
        moves: Vec<Reassignment>,
        may_change_width: bool,
        timeout_ms: i32,
    ) -> EachResult<()> {
        self.ask_for_each(io, Request::Reassign { moves, may_change_width }, timeout_ms).await
    }

    pub(crate) async fn reassignments(
        &self,
        io: &Io,
        timeout_ms: i32,
    ) -> Result<Vec<(PartitionName, PartitionState)>, Refusal> {
        match self.ask(io, Request::ListReassignments, timeout_ms).await {
            Reply::Reassigning(ongoing) => Ok(ongoing),
            other => Err(refusal_in(other)),
        }
    }

    pub(crate) async fn elect_leaders(
        &self,
        io: &Io,
        election: Election,
        partitions: Option<Vec<PartitionName>>,
        timeout_ms: i32,
    ) -> Result<Vec<(PartitionName, Result<(), Refusal>)>, Refusal> {
        match self.ask(io, Request::ElectLeaders { election, partitions }, timeout_ms).await {
            Reply::Elected(results) => Ok(results),
            other => Err(refusal_in(other)),
        }
    }

    pub(crate) async fn describe_quorum(&self, io: &Io) -> Result<QuorumState, Refusal> {
        match self.ask(io, Request::DescribeQuorum, DEFAULT_TIMEOUT_MS).await {
            Reply::Quorum(state) => Ok(state),
            other => Err(refusal_in(other)),
        }
    }

    /// For the requests whose reply says only that they are done.
    pub(crate) async fn change(
        &self,
        io: &Io,
        request: Request,
        timeout_ms: i32,
    ) -> Result<(), Refusal> {
        match self.ask(io, request, timeout_ms).await {
            Reply::Done => Ok(()),
            other => Err(refusal_in(other)),
        }
    }

    /// A block of producer ids that no broker has had before. The error is one that a producer
    /// retries.
    pub(crate) async fn allocate_producer_ids(&self, io: &Io) -> Result<Range<i64>, ErrorCode> {
        let request =
            Request::AllocateProducerIds { broker: self.broker, broker_epoch: self.broker_epoch() };
        match self.ask(io, request, DEFAULT_TIMEOUT_MS).await {
            Reply::ProducerIds(block) => Ok(block),
            other => {
                tracing::warn!("cannot allocate producer ids: {}", refusal_in(other));
                Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
            }
        }
    }

    async fn ask_for_each(&self, io: &Io, request: Request, timeout_ms: i32) -> EachResult<()> {
        match self.ask(io, request, timeout_ms).await {
            Reply::Each(results) => Ok(results),
            other => Err(refusal_in(other)),
        }
    }

    async fn ask(&self, io: &Io, request: Request, timeout_ms: i32) -> Reply {
        let timeout_ms = if timeout_ms > 0 { timeout_ms } else { DEFAULT_TIMEOUT_MS };
        let deadline = io.now() + Duration::from_millis(timeout_ms as u64);
        let exchange = async {
            let slot = self.reserve_slot(io).await?;
            let (reply_to, reply) = io.reply();
            let asker = Asker { reply_to, _slot: slot };
            self.commands.send(Command { request, deadline, asker });
            reply.await
        };
        let (code, cause) = match io.timeout_at(deadline, exchange).await {
            Some(Some(reply)) => return reply,
            Some(None) if io.now() < deadline => {
                (ErrorCode::NOT_CONTROLLER, "The controller stopped before it answered.")
            }
            _ => (ErrorCode::REQUEST_TIMED_OUT, "The controller did not answer in time."),
        };
        Reply::Refused(Refusal::new(code, format!("{cause} The change may still take effect.")))
    }

    /// Gives `None` once the controller is stopping.
    async fn reserve_slot(&self, io: &Io) -> Option<Claim> {
        while !self.shared.is_closed() {
            if let Some(slot) = self.shared.slots.claim() {
                return Some(slot);
            }
            io.sleep(FULL_QUEUE_PAUSE).await;
        }
        None
    }
}

pub(super) fn refusal_in(reply: Reply) -> Refusal {
    match reply {
        Reply::Refused(refusal) => refusal,
        _ => Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, "The reply does not fit the request."),
    }
}
