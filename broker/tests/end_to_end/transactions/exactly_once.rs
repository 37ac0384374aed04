//! Consume-transform-produce applications, while they and the brokers are killed.

use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;

const PARTITIONS: usize = 4;
const PER_SECOND: usize = 500;

/// An application between an input under load and an output, on three nodes.
struct Pipeline {
    /// Prints the output's committed records as they come.
    watcher: Standalone,
    load: Load,
    input: Topic,
    output: Topic,
    cluster: Cluster,
}

impl Pipeline {
    fn new() -> Self {
        let mut cluster = Cluster::of_three();
        cluster.set("group.initial.rebalance.delay.ms", 0).set("default.replication.factor", 3);
        cluster.set("transaction.abort.timed.out.transaction.cleanup.interval.ms", 500).start();
        let [input, output] = [(); 2].map(|()| cluster.replicated_topic(PARTITIONS as i32));
        let load = Load::start(&cluster, &input, PER_SECOND, "");
        let watcher = Standalone::start(read_committed(&cluster, &output), "-u -E");
        Self { watcher, load, input, output, cluster }
    }

    /// Waits until the application has committed as many results as there are inputs now.
    #[track_caller]
    fn await_caught_up(&mut self, instances: &mut [Standalone]) {
        let inputs = self.load.sent().max(self.watcher.lines().len() + 1);
        self.await_results(inputs, instances);
    }

    #[track_caller]
    fn await_results(&mut self, count: usize, instances: &mut [Standalone]) {
        wait_until("the application catches up", || {
            instances.iter_mut().for_each(Program::assert_running);
            self.watcher.lines().len() >= count
        });
    }

    /// Runs two instances. Kills and restarts one of them, then each broker, and kills the other
    /// for good. Returns the number of inputs, and what a live and a later reader saw.
    fn run(mut self, start: impl Fn(&Self, &str) -> Standalone) -> (usize, [Vec<String>; 2]) {
        let mut instances = vec![start(&self, "first"), start(&self, "second")];
        self.await_caught_up(&mut instances);
        await_at_work(&mut instances);

        instances.pop();
        instances.push(start(&self, "second"));
        await_at_work(&mut instances);
        self.await_caught_up(&mut instances);
        for id in 1..=3 {
            self.await_all_in_sync();
            self.cluster[id].kill();
            self.load.await_progress();
            self.await_caught_up(&mut instances);
            self.cluster.start();
        }
        instances.remove(0);
        self.load.await_progress();

        let inputs = self.load.finish(&self.cluster);
        self.await_results(inputs, &mut instances);
        let later = run(read_committed(&self.cluster, &self.output).arg("-e"), "").stdout;
        self.cluster.assert_running();
        (inputs, [self.watcher.lines(), later.lines().map(Into::into).collect()])
    }

    fn await_all_in_sync(&self) {
        let everything = kafka_protocol::messages::MetadataRequest::default().with_topics(None);
        wait_until("all replicas are in sync", || {
            let topics = self.cluster.client().call(12, &everything).topics;
            topics.iter().flat_map(|topic| &topic.partitions).all(|it| it.isr_nodes.len() == 3)
        });
    }
}

#[track_caller]
fn await_at_work(instances: &mut [Standalone]) {
    for instance in instances {
        wait_until("each instance has a share of the work", || {
            instance.assert_running();
            instance.lines().iter().any(|line| line == "working")
        });
    }
}

/// Prints lines of `partition/key value`.
fn read_committed(cluster: &Cluster, topic: &Topic) -> Command {
    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-q", "-b", &cluster.servers(), "-t", &topic.name, "-f", "%p/%k %s\\n"]);
    kcat.args(["-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=50"]);
    kcat.args(["-X", "reconnect.backoff.max.ms=500", "-X", "auto.offset.reset=error"]);
    kcat
}

fn values_where(lines: &[String], label: impl Fn(&str) -> bool) -> Vec<String> {
    let pairs = lines.iter().map(|line| line.split_once(' ').unwrap());
    pairs.filter(|(it, _)| label(it)).map(|(_, value)| value.to_owned()).collect()
}

#[test]
fn kafka_streams_counts_exactly_while_instances_and_brokers_are_killed() {
    let state = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (inputs, readings) =
        Pipeline::new().run(|Pipeline { cluster, input, output, .. }, name| {
            let arguments = format!(
                "{} {} bootstrap.servers={} application.id=digits state.dir={} \
             group.instance.id={name} session.timeout.ms=6000 heartbeat.interval.ms=200",
                input.name,
                output.name,
                cluster.servers(),
                state.path().join(name).display(),
            );
            Standalone::java("DigitCount", &arguments)
        });

    for lines in readings {
        for digit in 0..10 {
            let counts = values_where(&lines, |label| label.ends_with(&format!("/{digit}")));
            assert_same(&counts, 1..=(digit..inputs).step_by(10).len());
        }
    }
}

#[test]
fn a_librdkafka_loop_copies_exactly_while_instances_and_brokers_are_killed() {
    let (inputs, readings) =
        Pipeline::new().run(|Pipeline { cluster, input, output, .. }, name| {
            let arguments = format!("{} {} {} {name}", cluster.servers(), input.name, output.name);
            Standalone::python("copy_loop.py", &arguments)
        });

    for lines in readings {
        for index in 0..PARTITIONS {
            let copies = values_where(&lines, |label| label == format!("{index}/"));
            assert_same(&copies, (index..inputs).step_by(PARTITIONS));
        }
    }
}
