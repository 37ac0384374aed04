//! Runs in which the seed decides everything.

use crate::simulation::{cluster::Shape, scenario::Scenario, seeds::for_each_seed};

#[test]
fn one_node_keeps_its_promises() {
    for_each_seed(0..100, |seed| _ = Scenario::draw(seed, Shape::combined(1)).run());
}

#[test]
fn three_nodes_keep_their_promises() {
    for_each_seed(0..120, |seed| _ = Scenario::draw(seed, Shape::combined(3)).run());
}

#[test]
fn larger_clusters_and_separate_roles_keep_their_promises() {
    let shapes =
        [Shape::combined(5), Shape::separate(3, 1), Shape::separate(4, 1), Shape::separate(3, 3)];
    for_each_seed(0..40, |seed| {
        Scenario::draw(seed, shapes[seed as usize % shapes.len()].clone()).run();
    });
}

#[test]
fn one_seed_gives_one_trace() {
    for_each_seed(0..3, |seed| {
        let trace = |seed| Scenario::draw(seed, Shape::combined(3)).run();
        let first = trace(seed);
        assert_eq!(first, trace(seed));
        assert_ne!(first, trace(seed + 1));
    });
}
