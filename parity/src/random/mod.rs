//! Writes a script from a seed. It is the same for both systems, whatever they answer.

mod groups;
mod logs;
mod transactions;

use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::coverage::Served;

const TOPICS: [&str; 2] = ["t0", "t1"];

struct Writer<'a> {
    random: Rng,
    served: &'a Served,
    script: String,
    /// Members leave in the reverse of the order they came in, so the first is always the leader.
    classic_members: usize,
    has_joined: [bool; 3],
    has_deleted_records: bool,
    /// For each transactional producer, whether it speaks `transaction.version` 2.
    bumps_epochs: [bool; 2],
}

pub fn sequence(seed: u64, length: usize, served: &Served) -> String {
    let mut random = Rng::with_seed(seed);
    let bumps_epochs = [random.bool(), random.bool()];
    let operations = [
        Writer::administer,
        Writer::produce,
        Writer::read,
        Writer::classic_group,
        Writer::consumer_group,
        Writer::offsets,
        Writer::transact,
    ];
    // Each seed has a mix of its own, so that some go deep into one subject.
    let mut mix = operations.to_vec();
    for operation in operations {
        mix.extend(vec![operation; [0, 0, 2, 8][random.usize(..4)]]);
    }
    let (script, has_joined) = (String::new(), [false; 3]);
    let mut writer = Writer {
        random,
        served,
        script,
        classic_members: 0,
        has_deleted_records: false,
        has_joined,
        bumps_epochs,
    };
    writer.line("random_start()");
    TOPICS.into_iter().for_each(|topic| writer.create_topic(topic));
    for _ in 0..length {
        writer.pick(&mix)(&mut writer);
    }
    writer.line("random_end()");
    writer.script
}

impl Writer<'_> {
    fn line(&mut self, line: &str) {
        self.script.extend([line, "\n"]);
    }

    /// In any served version.
    fn send(&mut self, api: &str, body: &str) {
        self.send_in(api, 0..=i16::MAX, body);
    }

    fn send_in(&mut self, api: &str, versions: RangeInclusive<i16>, body: &str) {
        let version = self.version(api, versions);
        self.line(&format!("? {api}@{version} {body}"));
    }

    fn version(&mut self, api: &str, wanted: RangeInclusive<i16>) -> i16 {
        let served = &self.served[api];
        self.random.i16(*served.start().max(wanted.start())..=*served.end().min(wanted.end()))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    /// Topics begin with two partitions, so the third is often missing.
    fn partition(&mut self) -> (&'static str, u8) {
        (self.pick(&TOPICS), self.pick(&[0, 0, 0, 1, 1, 1, 2]))
    }

    /// What to add to an epoch or a sequence, which is mostly nothing.
    fn slip(&mut self) -> &'static str {
        if self.one_in(8) { self.pick(&["-1", "+1", "+5"]) } else { "" }
    }
}
