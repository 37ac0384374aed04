//! The topics of a run, and the faults that their settings promise to survive.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compaction {
    Off,
    ByDirtyRatio,
    /// Soon after the last write, only the newest value of each key may be left.
    Prompt,
}

#[derive(Clone, Debug)]
pub(super) struct TopicPlan {
    pub(super) name: String,
    pub(super) partitions: i32,
    pub(super) replicas: usize,
    pub(super) min_insync_replicas: usize,
    pub(super) syncs_every_batch: bool,
    pub(super) has_retention: bool,
    pub(super) compaction: Compaction,
    /// It is deleted and created again during the run.
    pub(super) is_recreated: bool,
    pub(super) other_settings: Vec<(&'static str, String)>,
}

impl TopicPlan {
    pub(super) fn plain(name: &str, replicas: usize, min_insync_replicas: usize) -> Self {
        Self {
            name: name.to_owned(),
            partitions: 1,
            replicas,
            min_insync_replicas,
            syncs_every_batch: false,
            has_retention: false,
            compaction: Compaction::Off,
            is_recreated: false,
            other_settings: Vec::new(),
        }
    }

    pub(super) fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.other_settings.push((key, value.to_string()));
        self
    }

    pub(super) fn draw(rng: &mut fastrand::Rng, name: &str, brokers: usize) -> Self {
        use Compaction::*;
        let shapes = [(3, 2), (3, 2), (3, 2), (3, 1), (2, 1), (2, 2), (3, 3), (5, 3)];
        let (replicas, min_isr) = pick(rng, &shapes);
        let replicas = brokers.min(replicas);
        let plan = Self {
            partitions: rng.i32(1..=2),
            syncs_every_batch: rng.bool(),
            has_retention: rng.u8(..3) == 0,
            compaction: pick(rng, &[Off, Off, Off, Off, ByDirtyRatio, Prompt]),
            ..Self::plain(name, replicas, replicas.min(min_isr))
        };
        let plan = plan
            .with("segment.ms", pick(rng, &[200, 1500, 1_000_000]))
            .with("segment.index.bytes", pick(rng, &[120, 1 << 20, 1 << 20]))
            .with("index.interval.bytes", pick(rng, &[0, 300, 4096]));
        match (plan.has_retention, rng.u8(..3)) {
            (true, 0) => plan.with("retention.ms", rng.u32(300..3000)),
            (true, _) => plan.with("retention.bytes", rng.u32(..10_000)),
            (false, 0) if !plan.syncs_every_batch => plan.with("flush.messages", rng.u32(2..9)),
            (false, 1) => plan.with("flush.ms", rng.u32(..500)),
            (false, _) => plan,
        }
    }

    pub(super) fn settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = self.other_settings.clone();
        settings.push(("min.insync.replicas", self.min_insync_replicas.to_string()));
        settings.extend(self.syncs_every_batch.then(|| ("flush.messages", "1".to_owned())));
        if self.is_compacted() {
            let policy = if self.has_retention { "compact,delete" } else { "compact" };
            let trigger = match self.compaction {
                Compaction::Prompt => ("max.compaction.lag.ms", "700"),
                _ => ("min.cleanable.dirty.ratio", "0.1"),
            };
            let own = [("cleanup.policy", policy), ("delete.retention.ms", "300"), trigger];
            settings.extend(own.map(|(key, value)| (key, value.to_owned())));
        }
        settings
    }

    pub(super) fn is_compacted(&self) -> bool {
        self.compaction != Compaction::Off
    }

    /// How many replicas these events may have cost records. A node counts once, as its worst.
    pub(super) fn losses(&self, lost_disks: usize, lost_unsynced_tails: usize) -> usize {
        lost_disks + if self.syncs_every_batch { 0 } else { lost_unsynced_tails }
    }
}

pub(super) fn pick<T: Clone>(rng: &mut fastrand::Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())].clone()
}
