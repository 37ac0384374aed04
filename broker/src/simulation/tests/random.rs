//! Runs in which the seed decides everything.

use crate::simulation::{cluster::Shape, scenario::Scenario, seeds::for_each_seed};

#[test]
fn one_node_keeps_its_promises() {
    for_each_seed(0..100, |seed| _ = Scenario::draw(seed, Shape::combined(1)).run());
}

#[test]
fn one_seed_gives_one_trace() {
    for_each_seed(0..3, |seed| {
        let trace = |seed| Scenario::draw(seed, Shape::combined(1)).run();
        let first = trace(seed);
        assert_eq!(first, trace(seed));
        assert_ne!(first, trace(seed + 1));
    });
}
