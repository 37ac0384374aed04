//! Keeps the controller's idea of which replicas this core can serve in line with the truth.

use std::{rc::Rc, time::Duration};

use corelane_protocol::BrokerId;
use corelane_quorum::{PartitionState, ReplicaCondition, ReplicaReport, Request};

use super::{Shard, hosting::Hosted};

const RECHECK: Duration = Duration::from_millis(500);
const MAX_REPORTS_PER_REQUEST: usize = 2000;

impl Shard {
    /// Sleeps while all is well. Whatever the controller answers, the next round shows the outcome.
    pub(super) async fn report_replicas(self: Rc<Self>) {
        let controller = &self.node.controller;
        loop {
            let changed = self.storage.replicas_changed.notified();
            let (reports, is_all_well) = self.survey_replicas();
            for replicas in reports.chunks(MAX_REPORTS_PER_REQUEST).map(Vec::from) {
                let (broker, broker_epoch) = (self.node.config.node_id, controller.broker_epoch());
                let request = Request::ReportReplicas { broker, broker_epoch, replicas };
                if let Err(refusal) = controller.change(&self.io, request, 0).await {
                    tracing::warn!("cannot tell the controller of offline replicas: {refusal}");
                }
            }
            match is_all_well {
                true => changed.await,
                false => _ = self.io.timeout_at(self.io.now() + RECHECK, changed).await,
            }
        }
    }

    /// What the controller has wrong, and whether nothing is or may soon be amiss.
    fn survey_replicas(&self) -> (Vec<ReplicaReport>, bool) {
        let mut reports = Vec::new();
        let mut is_all_well = self.stores.iter().all(|store| store.state().is_usable());
        for (id, hosted) in self.partitions.borrow().iter() {
            let found = match hosted {
                Hosted::Online(partition) => Some(partition.condition()),
                Hosted::Offline(offline) => offline.condition(),
            };
            let Some((condition, assignment)) = found else { continue };
            is_all_well &= condition == ReplicaCondition::Online;
            if !reflects(&assignment, self.node.config.node_id, condition) {
                reports.push(ReplicaReport { topic: id.topic, index: id.index, condition });
            }
        }
        is_all_well &= reports.is_empty();
        (reports, is_all_well)
    }
}

pub(super) fn reflects(
    assignment: &PartitionState,
    me: BrokerId,
    condition: ReplicaCondition,
) -> bool {
    let is_offline = assignment.offline.contains(&me);
    match condition {
        ReplicaCondition::Online => !is_offline,
        ReplicaCondition::Offline => is_offline,
        ReplicaCondition::Failed => is_offline && !assignment.elr.contains(&me),
    }
}
