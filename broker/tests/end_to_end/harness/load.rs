//! A Java producer and consumer that keep a topic busy and check every record.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Cluster, Hosted, Program, Topic, wait_until};

/// `Load.java`, which writes the numbers from 0 up to the partitions in turn.
pub struct Load {
    program: Hosted,
    topic: Topic,
    partitions: usize,
    /// Loads take turns, or on a small machine each would starve the others into timeouts.
    _turn: MutexGuard<'static, ()>,
}

impl Load {
    /// Sends at most `per_second` records, from a producer whose other settings are the defaults.
    pub fn start(cluster: &Cluster, topic: &Topic, per_second: usize, settings: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let partitions = cluster.client().describe(topic).partitions.len();
        let (name, per_round, servers) = (&topic.name, per_second / 100, cluster.servers());
        let arguments =
            format!("{name} {partitions} {per_round} bootstrap.servers={servers} {settings}");
        let program = Hosted::start("Load", &arguments);
        let mut load = Self { program, topic: topic.clone(), partitions, _turn };
        load.await_progress();
        load
    }

    /// How many numbers were sent, and the lowest one that is not yet both acknowledged and read.
    fn counts(&self) -> (usize, usize) {
        let Some(line) = self.program.lines().pop() else { return (0, 0) };
        let (sent, done) = line.split_once(' ').unwrap();
        (sent.parse().unwrap(), done.parse().unwrap())
    }

    pub fn sent(&self) -> usize {
        self.counts().0
    }

    /// Waits until every partition has taken and served records that were sent after this call.
    #[track_caller]
    pub fn await_progress(&mut self) {
        let target = self.sent() + 500;
        wait_until("the producer and the consumer get on", || {
            self.program.assert_running();
            self.counts().1 >= target
        });
    }

    /// Checks that no send failed and that the topic holds each number once, in order. Returns
    /// how many there are.
    #[track_caller]
    pub fn finish(&mut self, cluster: &Cluster) -> usize {
        self.program.stop();
        let sent = self.sent();
        for index in 0..self.partitions {
            let stored = cluster.values(&self.topic, index as i32);
            assert_same(&stored, (index..sent).step_by(self.partitions));
        }
        sent
    }
}

/// Names the first difference, where `assert_eq!` would print thousands of numbers.
#[track_caller]
pub fn assert_same(found: &[String], expected: impl Iterator<Item = usize>) {
    let expected: Vec<_> = expected.map(|number| number.to_string()).collect();
    for at in 0..found.len().max(expected.len()) {
        assert_eq!(found.get(at), expected.get(at), "record {at} of {}", found.len());
    }
}
