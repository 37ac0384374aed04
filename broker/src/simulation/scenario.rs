//! One run: a cluster and its topics, workloads under faults, recovery, and the verdict.

use std::{rc::Rc, time::Duration};

use futures_util::FutureExt;

use super::{
    admin::{create_topic, healthy_view, move_partitions, recreate_topics},
    cluster::{Cluster, Shape},
    consumer::{consume, read_log},
    cores::shuffle_cores,
    deletion::delete_records,
    faults::{Fault, Faults, TIME_TO_RECOVER},
    history::Event,
    log_dirs::move_between_log_dirs,
    producer::{Mode, Producer, produce},
    replicas,
    stage::{Stage, Workload},
    tally,
    topics::{TopicPlan, pick},
};
use crate::platform::Reply;

const NODE_FAULTS: [Fault; 8] = [
    Fault::Kill,
    Fault::Terminate,
    Fault::PowerLoss,
    Fault::CrashLoop,
    Fault::SlowDisk,
    Fault::DiskErrors,
    Fault::FailedSyncs,
    Fault::ResetConnections,
];
const CLUSTER_FAULTS: [Fault; 7] = [
    Fault::KillAll,
    Fault::PowerLossEverywhere,
    Fault::Wipe,
    Fault::Pause,
    Fault::BlockedLink,
    Fault::Isolation,
    Fault::DelayedLink,
];
pub(super) const NEAREST_REPLICA: &str =
    "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";

/// A test may change any of this between drawing and running it.
#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) seed: u64,
    pub(super) shape: Shape,
    pub(super) settings: Vec<String>,
    pub(super) topics: Vec<TopicPlan>,
    pub(super) faults: Vec<Fault>,
    pub(super) fault_count: usize,
    pub(super) workloads: Vec<Workload>,
}

impl Scenario {
    /// Only producers and a consumer, on one topic, with no faults.
    pub(super) fn plain(seed: u64, shape: Shape, topic: TopicPlan) -> Self {
        let workloads: Vec<Workload> = vec![
            |stage| produce(stage, Mode::Idempotent).boxed_local(),
            |stage| produce(stage, Mode::Idempotent).boxed_local(),
            |stage| produce(stage, Mode::Careless).boxed_local(),
            |stage| consume(stage).boxed_local(),
        ];
        let (settings, faults, fault_count) = Default::default();
        Self { seed, shape, settings, topics: vec![topic], faults, fault_count, workloads }
    }

    /// Each run has only a few kinds of fault, so that those come often enough to meet.
    pub(super) fn draw(seed: u64, shape: Shape) -> Self {
        let (rng, brokers) = (&mut fastrand::Rng::with_seed(!seed), shape.brokers.len());
        let mut scenario = Self::plain(seed, shape, TopicPlan::draw(rng, "first", brokers));
        scenario.topics.push(TopicPlan::draw(rng, "second", brokers));
        scenario.topics[1].is_recreated = rng.u8(..3) == 0;
        scenario.workloads.push(|stage| recreate_topics(stage).boxed_local());
        scenario.workloads.push(|stage| delete_records(stage).boxed_local());

        if brokers > 1 && rng.bool() {
            scenario.workloads.push(|stage| move_partitions(stage).boxed_local());
        }

        let mut kinds = NODE_FAULTS.to_vec();
        kinds.extend(CLUSTER_FAULTS.into_iter().filter(|_| brokers > 1));
        scenario.faults = (0..rng.usize(2..=5)).map(|_| pick(rng, &kinds)).collect();
        if scenario.faults.contains(&Fault::KillAll) && rng.bool() {
            scenario.faults.push(Fault::PowerLoss);
        }
        scenario.fault_count = rng.usize(3..=8);
        scenario.settings = vec![
            format!("log.dirs={}", pick(rng, &["/data", "/data", "/data,/more"])),
            format!("core.direct.batch.bytes={}", pick(rng, &[1000, 8192, 65_536])),
            format!("core.journal.bytes={}", pick(rng, &[4096, 20_000, 1 << 24])),
            format!("log.flush.offset.checkpoint.interval.ms={}", pick(rng, &[500, 3000, 60_000])),
            format!(
                "metadata.log.max.record.bytes.between.snapshots={}",
                pick(rng, &[2000, 1 << 24])
            ),
            format!("log.cleaner.dedupe.buffer.size={}", pick(rng, &[600, 1 << 20])),
            pick(rng, &["", "", NEAREST_REPLICA]).to_owned(),
        ];
        if scenario.topics.iter().any(TopicPlan::is_compacted) {
            scenario.settings.push(format!("log.cleaner.backoff.ms={}", pick(rng, &[150, 600])));
        }
        if rng.bool() {
            scenario.workloads.push(|stage| shuffle_cores(stage).boxed_local());
        }
        if scenario.has_two_log_dirs() {
            scenario.workloads.push(|stage| move_between_log_dirs(stage).boxed_local());
        }
        scenario
    }

    pub(super) fn has_two_log_dirs(&self) -> bool {
        self.settings.iter().any(|setting| setting == "log.dirs=/data,/more")
    }

    /// Returns the hash of the run's trace.
    pub(super) fn run(self) -> u64 {
        let (kinds, count) = (self.faults.clone(), self.fault_count);
        self.run_with(async |run| {
            let mut faults = Faults::new(&run.cluster, &run.stage, kinds);
            faults.strike(count).await;
            faults.recover().await;
        })
    }

    /// Runs `script` in place of the drawn faults. It must end those that it causes, except that
    /// nodes which are down are started.
    pub(super) fn run_with(self, script: impl AsyncFnOnce(&Run)) -> u64 {
        tracing::info!("{self:?}");
        let cluster = Cluster::new(self.seed, self.shape, &self.settings.join("\n"));
        let stage = Stage::new(cluster.sim.io(), cluster.shape.brokers.clone(), self.topics);
        let run = Run { cluster, stage };
        let began = run.cluster.sim.now();
        run.cluster.sim.run(async {
            let mut client = run.cluster.client();
            for plan in &run.stage.topics {
                run.in_time("creating a topic", create_topic(&mut client, plan)).await;
            }
            run.recover().await;
            let running: Vec<_> = self.workloads.iter().map(|it| run.spawn(*it)).collect();
            script(&run).await;
            run.recover().await;
            run.stage.calm_down();
            for (place, workload) in running.into_iter().enumerate() {
                run.in_time(&format!("ending workload {place}"), workload).await;
            }
            run.in_time("a last write to each partition", run.write_everywhere()).await;
            run.judge().await;
        });
        tally::add("simulated seconds", (run.cluster.sim.now() - began).as_secs() as usize);
        run.cluster.sim.trace_hash()
    }
}

pub(super) struct Run {
    pub(super) cluster: Cluster,
    pub(super) stage: Rc<Stage>,
}

impl Run {
    pub(super) async fn in_time<T>(&self, what: &str, work: impl Future<Output = T>) -> T {
        let outcome = self.stage.io.timeout_at(self.stage.io.now() + TIME_TO_RECOVER, work).await;
        outcome.unwrap_or_else(|| panic!("{what} took more than {TIME_TO_RECOVER:?}"))
    }

    /// Starts the nodes that are down, and waits until all replicas are in sync.
    pub(super) async fn recover(&self) {
        Faults::new(&self.cluster, &self.stage, Vec::new()).recover().await;
    }

    fn spawn(&self, workload: Workload) -> Reply<()> {
        let ((done, ended), work) = (self.stage.io.reply(), workload(self.stage.clone()));
        self.stage.io.spawn(work.map(|()| done.send(())));
        ended
    }

    async fn write_everywhere(&self) {
        let (mut producer, began) =
            (Producer::new(&self.stage, Mode::Idempotent), self.stage.io.now());
        let is_written = |key| {
            let history = self.stage.history.borrow();
            let mut events = history.events.get(&key).into_iter().flatten().rev();
            events.any(|(at, event)| {
                *at.start() >= began && matches!(event, Event::Acknowledged { .. })
            })
        };
        loop {
            producer.write().await;
            let planned =
                producer.client.partitions.keys().filter(|key| self.stage.is_planned(key));
            if planned.cloned().all(is_written) {
                return;
            }
        }
    }

    async fn judge(&self) {
        let (mut client, brokers) = (self.cluster.client(), &self.cluster.shape.brokers);
        // Long enough for what the journals hold to reach the segment files.
        self.cluster.sim.sleep(Duration::from_millis(1100)).await;
        self.recover().await;
        client.refresh().await;
        let mut keys: Vec<_> = self.stage.history.borrow().events.keys().cloned().collect();
        keys.sort();
        for key in keys {
            let plan = self.stage.topics.iter().find(|plan| key.topic == plan.name).unwrap();
            let log = match client.partitions.contains_key(&key) {
                true => Some(self.in_time("the last read", read_log(&mut client, &key)).await),
                false if plan.is_recreated => None,
                false => panic!("{key:?} is gone"),
            };
            let verdict = self.stage.history.borrow().judge(&key, plan, log.as_ref());
            verdict.unwrap_or_else(|violation| panic!("{violation:?} in {key:?} of {plan:?}"));
            let Some(log) = log else { continue };
            let deadline = self.stage.io.now() + TIME_TO_RECOVER;
            while let Err(why) =
                healthy_view(&mut client, brokers).await.and_then(|view| {
                    match plan.is_compacted() {
                        true => replicas::compare_compacted(&self.cluster, &view, &key, &log, plan),
                        false => replicas::compare(
                            &self.cluster,
                            &view,
                            &key,
                            log.end,
                            plan.has_retention,
                        ),
                    }
                })
            {
                assert!(self.stage.io.now() < deadline, "{why}");
                client.back_off().await;
            }
        }
        assert_eq!(self.cluster.take_errors(), []);
    }
}
