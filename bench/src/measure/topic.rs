//! The topics that the benchmark makes, and deletes again.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::Result;

use super::{GIB, Plan, Run, Subject};
use crate::cluster::Cluster;
use crate::load::Load;
use crate::rounds::AFTERMATH;
use crate::workload::Workload;
use crate::{interrupt, progress};

/// A topic of the benchmark's own with the load connected to it. Dropping it deletes the topic.
pub struct Topic {
    pub load: Load,
    guard: TopicGuard,
    pub(super) stored_bytes: u64,
}

/// An empty topic, which is deleted when this is dropped.
pub struct TopicGuard {
    pub name: String,
    cluster: Cluster,
}

impl Drop for TopicGuard {
    fn drop(&mut self) {
        if let Err(error) = self.cluster.delete_topic(&self.name) {
            progress::note(format_args!("topic {} may be left behind: {error:#}", self.name));
        }
    }
}

impl TopicGuard {
    pub fn create(subject: &Subject, workload: &Workload, plan: Plan) -> Result<Self> {
        // Of a fixed length, because the name is part of every request.
        let name = format!("bench-{:08x}", RandomState::new().hash_one(()) as u32);
        let retention = ("retention.bytes".to_owned(), plan.round_bytes.max(GIB).to_string());
        let mut settings = BTreeMap::from([retention]);
        settings.extend(workload.topic_settings.clone());
        let mut cluster = Cluster::new(&subject.bootstrap);
        cluster.create_topic(&name, workload.partitions, workload.replicas, &settings)?;
        let mut guard = Self { name, cluster };
        guard.cluster.wait_until_in_sync(&guard.name, workload.partitions, workload.replicas)?;
        Ok(guard)
    }

    /// Waits until the files are gone too, so that no round pays for removing them.
    pub fn delete(self, subject: &Subject) -> Result<()> {
        let name = self.name.clone();
        drop(self);
        interrupt::wait_for("the broker to remove a deleted topic's files", AFTERMATH / 5, || {
            for dir in &subject.data_dirs {
                let mut entries = std::fs::read_dir(dir)?.flatten();
                if entries.any(|entry| entry.file_name().to_string_lossy().starts_with(&name)) {
                    return Ok(None);
                }
            }
            Ok(Some(()))
        })
    }
}

impl Topic {
    pub fn create(subject: &Subject, workload: &Workload, plan: Plan) -> Result<Self> {
        let guard = TopicGuard::create(subject, workload, plan)?;
        let load = Load::connect(&subject.bootstrap, &guard.name, workload)?;
        Ok(Self { load, guard, stored_bytes: 0 })
    }

    pub fn name(&self) -> &str {
        &self.guard.name
    }

    /// A topic that stores `bytes`, all replicas counted. Its load's tally says what it holds.
    pub fn filled(subject: &Subject, workload: &Workload, bytes: u64) -> Result<Self> {
        progress::status(format_args!("{} {}: filling a topic", subject.label, workload.name));
        let plan = Plan { rounds: 1, round_time: Duration::MAX, round_bytes: bytes };
        let workload = Workload { groups: 0, group: None, ..workload.clone() };
        let (mut run, mut topic) =
            (Run::new(subject, &workload, plan)?, Self::create(subject, &workload, plan)?);
        run.produce(&mut topic, "filling", None, plan)?;
        Ok(topic)
    }

    pub fn delete(self, subject: &Subject) -> Result<()> {
        drop(self.load);
        self.guard.delete(subject)
    }
}
