//! The admin listener: metrics and health over HTTP, served from the controller core.

mod health;
mod http;
mod listener;
mod rounds;
#[cfg(test)]
mod tests;

use std::{
    cell::{Cell, RefCell},
    io,
    rc::Rc,
    sync::Arc,
};

use bytes::Bytes;

pub(crate) use self::health::Stage;
use self::{
    health::Facts,
    http::{Page, Response},
    rounds::Rounds,
};
use crate::{
    config::{Config, Role},
    controller::Onlooker,
    disks::LogDirs,
    metrics::{self, Detail, Scraper, Subject},
    platform::Io,
    shard::Cores,
};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen on {address}: {source}; stop whatever uses that port, or change admin.listener"
)]
pub(crate) struct AdminError {
    address: String,
    source: io::Error,
}

pub(crate) struct Admin {
    io: Io,
    config: Arc<Config>,
    stage: Cell<Stage>,
    controller: RefCell<Option<Onlooker>>,
    cores: RefCell<Option<Cores>>,
    log_dirs: RefCell<Option<LogDirs>>,
    scraper: Scraper,
    topic_scrapes: Rounds<Option<Bytes>>,
    partition_scrapes: Rounds<Option<Bytes>>,
    /// Each finds a core that does not answer, if there is one.
    roll_calls: Rounds<Option<usize>>,
}

impl Admin {
    /// Serves until the controller core ends.
    pub(crate) async fn start(io: &Io, config: &Arc<Config>) -> Result<Rc<Self>, AdminError> {
        let admin = Rc::new(Self {
            io: io.clone(),
            config: config.clone(),
            stage: Cell::new(Stage::Starting),
            controller: RefCell::default(),
            cores: RefCell::default(),
            log_dirs: RefCell::default(),
            scraper: Scraper::new(io),
            topic_scrapes: Rounds::new(),
            partition_scrapes: Rounds::new(),
            roll_calls: Rounds::new(),
        });
        if let Some(address) = &config.admin.listener {
            listener::open(&admin, address).await?;
            io.spawn(admin.clone().scrape_on_demand(Detail::Topics));
            io.spawn(admin.clone().scrape_on_demand(Detail::Partitions));
            io.spawn(admin.clone().call_roll_on_demand());
        }
        Ok(admin)
    }

    pub(crate) fn enter(&self, stage: Stage) {
        self.stage.set(stage);
    }

    pub(crate) fn watch_disks(&self, log_dirs: &LogDirs) {
        self.log_dirs.replace(Some(log_dirs.clone()));
    }

    pub(crate) fn watch_controller(&self, controller: Onlooker) {
        self.controller.replace(Some(controller));
    }

    pub(crate) fn watch_cores(&self, cores: &Cores) {
        self.cores.replace(Some(cores.clone()));
    }

    async fn answer(&self, page: Page) -> Response {
        match page {
            Page::Index => Response::index(),
            Page::Metrics(detail) => Response::metrics(self.scrapes(detail).join_next().await),
            Page::Live => Response::health(health::live(self.roll_calls.join_next().await)),
            Page::Ready => {
                let live = health::live(self.roll_calls.join_next().await);
                Response::health(live.and_then(|()| health::ready(&self.facts())))
            }
        }
    }

    fn facts(&self) -> Facts {
        let controller = self.controller.borrow();
        let image = controller.as_ref().and_then(Onlooker::image);
        let broker = image.as_ref().and_then(|image| image.broker(self.config.node_id));
        Facts {
            stage: self.stage.get(),
            is_broker: self.config.process_roles.contains(&Role::Broker),
            is_fenced: broker.is_none_or(|broker| broker.fenced),
            knows_controller: controller.as_ref().is_some_and(|it| it.quorum().active.is_some()),
        }
    }

    fn scrapes(&self, detail: Detail) -> &Rounds<Option<Bytes>> {
        match detail {
            Detail::Topics => &self.topic_scrapes,
            Detail::Partitions => &self.partition_scrapes,
        }
    }

    async fn scrape_on_demand(self: Rc<Self>, detail: Detail) {
        let scrape = async || {
            let subject = Subject {
                config: self.config.clone(),
                is_ready: health::ready(&self.facts()).is_ok(),
                controller: self.controller.borrow().clone(),
                cores: self.cores.borrow().clone(),
                log_dirs: self.log_dirs.borrow().clone(),
            };
            self.scraper.scrape(subject, detail).await
        };
        self.scrapes(detail).serve(&self.io, scrape).await;
    }

    async fn call_roll_on_demand(self: Rc<Self>) {
        let call_roll = async || {
            let cores = self.cores.borrow().clone()?;
            let deadline = self.io.now() + metrics::CORE_PATIENCE;
            let answers = cores.all().map(|core| cores.ask(&self.io, core, |_| async {}));
            for (core, answer) in answers.collect::<Vec<_>>().into_iter().enumerate() {
                if self.io.timeout_at(deadline, answer).await.is_none() {
                    return Some(core);
                }
            }
            None
        };
        self.roll_calls.serve(&self.io, call_roll).await;
    }
}
