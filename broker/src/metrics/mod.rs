//! What the node counts and measures, and the page that Prometheus reads.
//!
//! Each core copies its numbers in slices. A helper thread adds them up and writes the page.

pub(crate) mod events;
mod group_offsets;
mod ledger;
mod page;
mod requests;
mod sample;
mod text;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;

pub(crate) use self::requests::RequestStats;
use self::{
    ledger::Ledger,
    sample::{CoreSample, NodeSample},
};
use crate::{
    config::Config,
    controller::Onlooker,
    disks::LogDirs,
    platform::{Io, sync::Semaphore},
    shard::Cores,
};

/// A core that takes longer to answer counts as stuck.
pub(crate) const CORE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Topics,
    Partitions,
}

/// The parts of the node that have started.
pub(crate) struct Subject {
    pub config: Arc<Config>,
    pub is_ready: bool,
    pub controller: Option<Onlooker>,
    pub cores: Option<Cores>,
    pub log_dirs: Option<LogDirs>,
}

pub(crate) struct Scraper {
    io: Io,
    started_ms: i64,
    /// The ledger must see the samples in the order in which they were taken.
    turn: Semaphore,
    ledger: Arc<Mutex<Ledger>>,
}

impl Scraper {
    pub(crate) fn new(io: &Io) -> Self {
        let (started_ms, turn) = (io.wall_ms(), Semaphore::new(1));
        Self { io: io.clone(), started_ms, turn, ledger: Arc::default() }
    }

    /// `None` if no helper thread can be had.
    pub(crate) async fn scrape(&self, subject: Subject, detail: Detail) -> Option<Bytes> {
        let (_turn, io) = (self.turn.acquire(1).await, &self.io);
        let Subject { config, is_ready, controller, cores, log_dirs } = subject;
        let deadline = io.now() + CORE_PATIENCE;
        let asked = cores.iter().flat_map(|cores| {
            cores.all().map(move |core| async move {
                io.timeout_at(deadline, cores.ask(io, core, CoreSample::take)).await.flatten()
            })
        });
        let cores = join_all(asked).await;
        let mut node = NodeSample {
            at: io.now(),
            started_ms: self.started_ms,
            engine: io.engine_name(),
            open_file_limit: io.open_file_limit(),
            controller_load: io.load(),
            quorum: controller.as_ref().map(Onlooker::quorum).unwrap_or_default(),
            image: controller.as_ref().and_then(Onlooker::image),
            config,
            is_ready,
            cores,
            log_dirs,
        };
        let ledger = self.ledger.clone();
        let write = move || {
            sample::drop_repeats(node.cores.iter_mut().flatten().map(|core| &mut core.partitions));
            let mut ledger = ledger.lock().unwrap();
            ledger.enter(&node);
            page::write(&node, &ledger, detail)
        };
        io.run_blocking(write).await.ok().map(Bytes::from)
    }
}
