//! The task that feeds the raft node and carries out what it asks for.

use std::{collections::VecDeque, io, rc::Rc, sync::Arc, time::Duration};

use corelane_quorum::{Context, Fate, Node, Receipt, Refusal, Reply, Request, TopicRules, Write};

use super::{
    client::{Asker, Command, Queue},
    metadata_log::MetadataLog,
    published::Published,
};
use crate::{
    config::{Config, TopicConfig},
    platform::{Io, Receiver},
};

const REPAIR_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Driver {
    io: Io,
    config: Arc<Config>,
    node: Node,
    log: MetadataLog,
    published: Rc<Published>,
    published_version: u64,
    /// Oldest first.
    uncommitted: VecDeque<(Receipt, Asker, Reply)>,
}

impl Driver {
    pub fn new(io: Io, config: Arc<Config>, node: Node, log: MetadataLog) -> Self {
        let published = Rc::new(Published::new());
        Self {
            io,
            config,
            node,
            log,
            published,
            published_version: 0,
            uncommitted: VecDeque::new(),
        }
    }

    pub fn published(&self) -> Rc<Published> {
        self.published.clone()
    }

    /// A lone voter needs no ticks, so this sleeps until a command comes.
    pub async fn run(mut self, mut commands: Receiver<Command>, queue: Arc<Queue>) {
        while !queue.is_closed() {
            // Whatever queued up during the last sync shares the next one.
            let mut next = Some(commands.recv().await);
            while let Some(command) = next {
                self.obey(command);
                next = commands.try_recv();
            }
            let mut outcome = self.settle().await;
            while let (Err(error), false) = (&outcome, queue.is_closed()) {
                tracing::error!(
                    "cannot write {}: {error}; changes of topics wait until the disk works again",
                    self.log.path().display()
                );
                self.io.sleep(REPAIR_PAUSE).await;
                outcome = self.repair().await;
            }
        }
        let published = self.published();
        drop(self);
        published.mark_stopped();
    }

    pub fn propose(&mut self, request: &Request) -> Result<(Reply, Receipt), Refusal> {
        let context = Context {
            default_partitions: self.config.num_partitions,
            default_replication_factor: self.config.default_replication_factor,
            new_topic_id: &|| self.io.random_uuid(),
            check_topic_configs: &|configs| TopicConfig::validate(&self.config, configs),
            topic_rules: &|configs| {
                let topic = TopicConfig::resolve(&self.config, configs);
                TopicRules {
                    min_insync_replicas: topic.min_insync_replicas as usize,
                    allows_unclean_election: false,
                }
            },
        };
        self.node.propose(request, context)
    }

    /// Stores all that the node wants stored, and publishes what that commits.
    pub async fn settle(&mut self) -> io::Result<()> {
        while let Some(output) = self.node.output().map_err(io::Error::other)? {
            match &output.write {
                Write::Nothing => {}
                Write::Append { append, must_sync } => self.log.append(append, *must_sync).await?,
                Write::Replace(stored) => self.log.replace(stored).await?,
            }
            self.node.written(output.id);
        }
        self.publish();
        let max_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
        if self.log.wants_snapshot(max_bytes) && self.node.compact() {
            self.log.replace(self.node.stored()).await?;
        }
        Ok(())
    }

    /// A failed write or sync leaves the file in an unknown state, so it is written anew.
    async fn repair(&mut self) -> io::Result<()> {
        self.log.replace(self.node.stored()).await?;
        self.node.all_written();
        self.settle().await
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Decide { request, deadline, asker } if self.io.now() < deadline => {
                match self.propose(&request) {
                    Ok((reply, receipt)) => self.uncommitted.push_back((receipt, asker, reply)),
                    Err(refusal) => asker.answer(Reply::Refused(refusal)),
                }
            }
            Command::Decide { .. } | Command::Stop => {}
        }
    }

    fn publish(&mut self) {
        let image = self.node.image();
        if image.version() > self.published_version {
            self.published_version = image.version();
            self.published.publish(image.clone());
        }
        while let Some((receipt, asker, reply)) =
            self.uncommitted.pop_front_if(|next| self.node.fate(next.0) != Fate::Pending)
        {
            if self.node.fate(receipt) == Fate::Committed {
                self.published.reply_once_applied(receipt.version, asker, reply);
            }
        }
    }
}
