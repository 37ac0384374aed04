//! Starts the cores that hold partitions, tells them of metadata changes, and stops them.

use std::{pin::Pin, rc::Rc, sync::Arc};

use futures_lite::future;
use futures_util::future::join_all;

use super::{NodeError, layout::Layout, placement::Plan};
use crate::{
    config::Config,
    controller::Controller,
    disks::LogDirs,
    platform::{Io, ReplyTo, Sender, sync::Semaphore},
    quota::Quota,
    shard::{Change, CoreId, Cores, Job, Move, Shard, Shared, View},
};

pub(super) struct RunningCores {
    io: Io,
    cores: Cores,
    /// Held while partitions are between two cores.
    handing_over: Semaphore,
    /// Dropping one lets its core end.
    keep_alive: Vec<ReplyTo<()>>,
    ended: Vec<Pin<Box<dyn Future<Output = ()>>>>,
}

/// What a new core sends back: how to reach it, how to give it its setup, and how to end it.
type Introduction = (Sender<Job>, ReplyTo<Shared>, ReplyTo<()>);

impl RunningCores {
    pub(super) async fn start(
        io: &Io,
        config: &Arc<Config>,
        layout: &Layout,
        controller: &Controller,
        view: Arc<View>,
        max_files_per_core: usize,
        log_dirs: LogDirs,
    ) -> Result<Self, NodeError> {
        let (mut introductions, mut ended) =
            (Vec::new(), Vec::<Pin<Box<dyn Future<Output = ()>>>>::new());
        for (index, spec) in layout.cores.iter().enumerate() {
            let ((introduce, introduction), view) = (io.reply(), view.clone());
            let ring_entries = config.core(index).ring_entries;
            let started = io.start_core_with_ring(spec.clone(), ring_entries, move |io| {
                run_core(io, CoreId(index), view, introduce)
            });
            ended.push(Box::pin(
                started.map_err(|source| NodeError::Core { name: spec.name.clone(), source })?,
            ));
            introductions.push(introduction);
        }
        let introductions = join_all(introductions).await.into_iter();
        let (mailboxes, setups, keep_alive): (Vec<_>, Vec<_>, Vec<_>) = introductions
            .map(|introduction| introduction.expect("a core that has started introduces itself"))
            .collect();
        let shared = Shared {
            config: config.clone(),
            controller: controller.client(),
            transport: controller.transport.clone(),
            cores: Cores::new(mailboxes),
            meters: Default::default(),
            fetch_sessions: Quota::new(config.max_incremental_fetch_session_cache_slots),
            max_files_per_core,
            log_dirs,
        };
        setups.into_iter().for_each(|setup| setup.send(shared.clone()));
        Ok(Self {
            io: io.clone(),
            cores: shared.cores,
            handing_over: Semaphore::new(1),
            keep_alive,
            ended,
        })
    }

    pub(super) fn mailboxes(&self) -> &Cores {
        &self.cores
    }

    /// Returns whether every change worked. Folders are freed before a namesake can want them, and
    /// partitions exist before any core routes to them.
    pub(super) async fn publish(&self, plan: Plan) -> bool {
        let worked = self.apply(plan.removals).await & self.apply(plan.changes).await;
        self.on_all(|shard, view| async move { shard.set_view(view) }, plan.view).await;
        worked
    }

    /// Returns the moves that have happened. Requests for any of the partitions wait for `end_moves`.
    pub(super) async fn hand_over(&self, moves: &[Move]) -> Vec<Move> {
        let moves: Arc<[Move]> = moves.into();
        self.on_all(Shard::hold, moves.clone()).await;
        let permit = self.handing_over.acquire(1).await;
        let asked = self.cores.all().map(|core| {
            let moves = moves.clone();
            self.cores.ask(&self.io, core, |shard| shard.hand_over(moves))
        });
        let (asked, (tell, made)) = (join_all(asked), self.io.reply());
        // A task of its own, since a stop drops this future and must still find every partition.
        self.io.spawn(async move {
            tell.send(asked.await.into_iter().flatten().flatten().collect());
            drop(permit);
        });
        made.await.unwrap_or_default()
    }

    pub(super) async fn end_moves(&self, view: Arc<View>) {
        self.on_all(|shard, view| async move { shard.end_moves(view) }, view).await;
    }

    async fn apply(&self, changes_by_core: Vec<Vec<Change>>) -> bool {
        let shares =
            self.cores.all().zip(changes_by_core).filter(|(_, changes)| !changes.is_empty());
        let asked = shares
            .map(|(core, changes)| self.cores.ask(&self.io, core, |shard| shard.apply(changes)));
        join_all(asked).await.into_iter().all(|worked| worked == Some(true))
    }

    pub(super) async fn on_all<Input, Work>(
        &self,
        work: fn(Rc<Shard>, Input) -> Work,
        input: Input,
    ) -> Vec<Option<Work::Output>>
    where
        Input: Clone + Send + 'static,
        Work: Future<Output: Send> + 'static,
    {
        let asked = self.cores.all().map(|core| {
            let input = input.clone();
            self.cores.ask(&self.io, core, move |shard| work(shard, input))
        });
        join_all(asked).await
    }

    /// Returns whether everything is durable in segments.
    pub(super) async fn stop(self) -> bool {
        drop(self.handing_over.acquire(1).await);
        let stopped = self.on_all(|shard, ()| shard.stop_partitions(), ()).await;
        drop(self.keep_alive);
        join_all(self.ended).await;
        stopped.into_iter().all(|durable| durable == Some(true))
    }
}

async fn run_core(io: Io, core: CoreId, view: Arc<View>, introduce: ReplyTo<Introduction>) {
    let ((mailbox, mut jobs), (give_setup, setup), (keep_alive, dismissed)) =
        (io.mailbox(), io.reply(), io.reply());
    introduce.send((mailbox, give_setup, keep_alive));
    let Some(shared) = setup.await else { return };
    let shard = Shard::start(io, core, shared, view);
    let serve = async {
        loop {
            jobs.recv().await(&shard);
        }
    };
    future::or(dismissed, serve).await;
}
