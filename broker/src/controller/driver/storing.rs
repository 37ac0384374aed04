//! The raft node's writes, one batch at a time, in a task of their own.

use std::{io, time::Duration};

use corelane_quorum::{Append, Message, Output, Write, WriteId};

use super::{super::metadata_log::MetadataLog, ControllerError, Driver, Event};
use crate::platform::{Instant, Sender};

const REPAIR_PAUSE: Duration = Duration::from_secs(1);
/// Raft makes up for lost messages, so a stuck disk costs the oldest ones rather than memory.
const MAX_WAITING_MESSAGES: usize = 1024;

/// All that came up during the last write shares the next.
struct Batch {
    append: Option<Append>,
    must_sync: bool,
    replaces_all: bool,
    messages: Vec<Message>,
    last: Option<WriteId>,
}

impl Batch {
    const EMPTY: Self = Self {
        append: None,
        must_sync: false,
        replaces_all: false,
        messages: Vec::new(),
        last: None,
    };

    fn add(&mut self, write: Write, messages: Vec<Message>, id: WriteId) {
        match write {
            Write::Nothing => {}
            Write::Replace(_) => self.replaces_all = true,
            Write::Append { mut append, must_sync } => {
                if let Some(mut earlier) = self.append.take() {
                    earlier.entries.append(&mut append.entries);
                    append.entries = earlier.entries;
                }
                (self.append, self.must_sync) = (Some(append), self.must_sync || must_sync);
            }
        }
        self.messages.extend(messages);
        self.messages.drain(..self.messages.len().saturating_sub(MAX_WAITING_MESSAGES));
        self.last = Some(id);
    }

    fn writes_nothing(&self) -> bool {
        self.append.is_none() && !self.replaces_all
    }
}

pub(in crate::controller) struct Written {
    log: MetadataLog,
    batch: Batch,
    outcome: io::Result<()>,
}

pub(super) struct Storing {
    /// Away with the task while a write is under way.
    log: Option<MetadataLog>,
    path: std::path::PathBuf,
    next: Batch,
    events: Sender<Event>,
    pub is_failing: bool,
    pub retry_at: Option<Instant>,
}

impl Storing {
    pub fn new(log: MetadataLog, events: Sender<Event>) -> Self {
        let (path, log) = (log.path(), Some(log));
        Self { log, path, next: Batch::EMPTY, events, is_failing: false, retry_at: None }
    }

    pub fn is_writing(&self) -> bool {
        self.log.is_none()
    }

    pub fn wake(&self) {
        self.events.send(Event::Changed);
    }

    pub fn unreadable(&self, cause: corelane_quorum::FormatError) -> ControllerError {
        ControllerError::unreadable(&self.path, cause)
    }
}

impl Driver {
    pub(super) fn take_output(&mut self) -> Result<(), ControllerError> {
        while let Some(output) = self.node.output().map_err(|e| self.storing.unreadable(e))? {
            let level = self.node.image().format_level();
            self.peers.me().levels.check(level).map_err(|e| self.storing.unreadable(e))?;
            let Output { send_now, write, send_after_write, id } = output;
            self.send(send_now);
            self.storing.next.add(write, send_after_write, id);
            if !self.storing.is_writing() && self.storing.next.writes_nothing() {
                let batch = std::mem::replace(&mut self.storing.next, Batch::EMPTY);
                self.release(batch);
            }
        }
        Ok(())
    }

    pub(super) fn start_write(&mut self) -> Result<(), ControllerError> {
        let storing = &mut self.storing;
        storing.retry_at = storing.retry_at.filter(|at| self.io.now() < *at);
        let Some(log) = storing.log.as_ref().filter(|_| storing.retry_at.is_none()) else {
            return Ok(());
        };
        if storing.next.writes_nothing() && storing.next.last.is_some() {
            let batch = std::mem::replace(&mut storing.next, Batch::EMPTY);
            self.release(batch);
            self.take_output()?;
            return self.start_write();
        }
        let max_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
        storing.next.replaces_all |= log.wants_snapshot(max_bytes) && self.node.compact();
        let Some(mut log) = storing.log.take_if(|_| !storing.next.writes_nothing()) else {
            return Ok(());
        };
        let batch = std::mem::replace(&mut storing.next, Batch::EMPTY);
        let (whole, events) =
            (batch.replaces_all.then(|| self.node.stored().clone()), storing.events.clone());
        self.io.spawn(async move {
            let outcome = match (whole, &batch.append) {
                (Some(stored), _) => log.replace(&stored).await,
                (None, Some(append)) => log.append(append, batch.must_sync).await,
                (None, None) => Ok(()),
            };
            events.send(Event::Written(Box::new(Written { log, batch, outcome })));
        });
        Ok(())
    }

    pub(super) fn finish_write(&mut self, written: Written) -> Result<(), ControllerError> {
        let (Written { log, batch, outcome }, storing) = (written, &mut self.storing);
        (storing.log, storing.is_failing) = (Some(log), outcome.is_err());
        let Err(source) = outcome else {
            self.release(batch);
            return Ok(());
        };
        let path = storing.path.clone();
        if !self.published.has_published() {
            return Err(ControllerError::Io { path, source });
        }
        tracing::error!(
            "cannot write {}: {source}; this node takes in no changes until the disk works again",
            path.display()
        );
        // The file is in an unknown state, so it is written anew.
        storing.next.replaces_all = true;
        storing.next.last = storing.next.last.or(batch.last);
        storing.retry_at = Some(self.io.now() + REPAIR_PAUSE);
        self.hand_over();
        Ok(())
    }

    fn release(&mut self, batch: Batch) {
        if let Some(id) = batch.last {
            self.node.written(id);
        }
        self.send(batch.messages);
    }
}
