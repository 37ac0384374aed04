//! Members of both protocols come, go, crash and lose replies, while the coordinator fails over.

use super::{
    clients::{Reader, Style},
    *,
};

const SEEDS: u64 = 300;
const TICK_MS: i32 = 200;
const STORMY_TICKS: usize = 200;
/// Long enough for several sessions and rebalance timeouts to end, one after the other.
const CALM_TICKS: usize = 500;
const STYLES: [Style; 3] = [Style::Eager, Style::Cooperative, Style::Consumer];
const SETTINGS: &str =
    "group.consumer.session.timeout.ms=10000\ngroup.initial.rebalance.delay.ms=300";

struct World {
    seed: u64,
    random: Rng,
    rig: Rig,
    readers: Vec<Reader>,
    /// A world of one style tests that protocol in depth.
    styles: Vec<Style>,
}

#[test]
fn no_partition_ever_has_two_owners_and_every_group_settles() {
    let mut states_seen = std::collections::BTreeSet::new();
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let styles = (0..random.usize(1..=3)).map(|_| STYLES[random.usize(..3)]).collect();
        let mut world =
            World { seed, random, rig: Rig::new(SETTINGS), readers: Vec::new(), styles };
        world.rig.grow_topic(&TOPIC, seed as usize % 9);
        for tick in 0..STORMY_TICKS {
            world.disturb(tick);
            world.tick(10);
            states_seen.extend(world.rig.state());
        }
        (0..CALM_TICKS).for_each(|_| world.tick(0));
        world.assert_settled();
    }
    assert_eq!(states_seen.len(), 8, "four states of each protocol: {states_seen:?}");
}

impl World {
    fn disturb(&mut self, tick: usize) {
        let someone = (!self.readers.is_empty()).then(|| self.random.usize(..self.readers.len()));
        match (self.random.u8(..60), someone) {
            (0..=4, _) if self.readers.len() < 6 => {
                let instance_id = Some(Str::from(format!("instance-{}", self.random.u8(..8))))
                    .filter(|_| self.random.u8(..3) == 0)
                    .filter(|id| self.readers.iter().all(|it| it.instance_id.as_ref() != Some(id)));
                let style = self.styles[self.random.usize(..self.styles.len())];
                self.readers.push(Reader::new(style, format!("member-{tick}"), instance_id));
            }
            (5..=7, Some(index)) => self.readers.remove(index).leave(&mut self.rig),
            (8, Some(index)) => drop(self.readers.remove(index)),
            (9..=10, _) => self.fail_over(),
            _ => {}
        }
    }

    fn fail_over(&mut self) {
        let describe =
            |rig: &mut Rig| rig.step(|groups, step| groups.describe_consumer(&GROUP, step));
        let before = describe(&mut self.rig).ok();
        self.rig.reload(self.random.bool());
        assert_eq!(describe(&mut self.rig).ok(), before, "seed {}", self.seed);
        self.readers.iter_mut().for_each(Reader::lose_connection);
    }

    fn tick(&mut self, percent_lost: u8) {
        for index in 0..self.readers.len() {
            if self.random.u8(..4) > 0 {
                self.readers[index].act(&mut self.rig, self.random.u8(..100) < percent_lost);
                let owned = self.owned();
                assert!(
                    owned.is_sorted_by(|a, b| a < b),
                    "seed {}: {:#?}",
                    self.seed,
                    self.readers
                );
            }
        }
        self.rig.wait(TICK_MS);
    }

    fn owned(&self) -> Vec<i32> {
        let mut owned: Vec<_> =
            self.readers.iter().flat_map(|it| it.owned.iter().copied()).collect();
        owned.sort_unstable();
        owned
    }

    fn assert_settled(&self) {
        let (state, readers) = (self.rig.state().unwrap_or("Empty".into()), &self.readers);
        let case = format!("seed {}: {state}: {readers:#?}", self.seed);
        if readers.is_empty() {
            return assert!(state.ends_with("Empty"), "{case}");
        }
        let is_classic = readers.iter().all(|reader| reader.style != Style::Consumer);
        assert_eq!(state, if is_classic { "classic Stable" } else { "consumer Stable" }, "{case}");
        let size = self.rig.image.topic_named(&TOPIC).unwrap().partitions.len();
        assert_eq!(self.owned().len(), size, "{case}");
        assert!(readers.iter().all(|it| it.owned.len() <= size.div_ceil(readers.len())), "{case}");
    }
}
