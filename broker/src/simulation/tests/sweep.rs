//! Many seeds, each of which also picks its kind of run.

use super::{logins, random};
use crate::{
    metrics::events,
    simulation::{
        coordinated::{groups, transactions},
        seeds::for_each_seed,
        tally,
    },
};

/// Its share of the seeds, its name, and how to run it.
type Kind = (usize, &'static str, fn(u64));

const KINDS: [Kind; 9] = [
    (18, "one node", random::on_one_node),
    (35, "three nodes", random::on_three_nodes),
    (8, "larger clusters and separate roles", random::on_other_shapes),
    (10, "compaction with every kind of move", random::with_every_kind_of_move),
    (3, "nodes that log in", logins::on_three_nodes),
    (10, "groups", |seed| _ = groups::run(seed)),
    (2, "groups with deposed coordinators", groups::run_deposed),
    (12, "transactions", |seed| _ = transactions::run(seed)),
    (2, "transactions with deposed coordinators", transactions::run_deposed),
];

/// Prints the tally even if seeds have failed.
struct Report;

impl Drop for Report {
    fn drop(&mut self) {
        tally::add("changes of leader", events::ELECTIONS.get() as usize);
        tally::add("moves between cores", events::PARTITION_MOVES.get() as usize);
        tally::add("passes of compaction", events::CLEANER_PASSES.get() as usize);
        tally::print();
    }
}

#[test]
#[ignore = "it takes a long while; see docs/simulator.md"]
fn sweep() {
    let lots = KINDS.iter().flat_map(|kind| std::iter::repeat_n(kind, kind.0));
    let (lots, _report) = (lots.collect::<Vec<_>>(), Report);
    for_each_seed(0..200, |seed| {
        let (_, name, run) =
            lots[fastrand::Rng::with_seed(seed.rotate_left(48)).usize(..lots.len())];
        tally::add(format_args!("runs: {name}"), 1);
        run(seed);
    });
}
