//! Runs in which the seed decides everything.

use futures_util::FutureExt;

use crate::simulation::{
    cluster::Shape, cores::shuffle_cores, log_dirs::move_between_log_dirs, scenario::Scenario,
    seeds::for_each_seed, topics::Compaction,
};

pub(super) fn on_one_node(seed: u64) {
    Scenario::draw(seed, Shape::combined(1)).run();
}

pub(super) fn on_three_nodes(seed: u64) {
    Scenario::draw(seed, Shape::combined(3)).run();
}

pub(super) fn on_other_shapes(seed: u64) {
    let shapes =
        [Shape::combined(5), Shape::separate(3, 1), Shape::separate(4, 1), Shape::separate(3, 3)];
    Scenario::draw(seed, shapes[seed as usize % shapes.len()].clone()).run();
}

/// Few of the other runs draw all of these at once.
pub(super) fn with_every_kind_of_move(seed: u64) {
    let nodes = if seed.is_multiple_of(2) { 1 } else { 3 };
    let mut scenario = Scenario::draw(seed, Shape::combined(nodes));
    scenario.topics[0].compaction = Compaction::Prompt;
    scenario.topics[1].compaction = Compaction::ByDirtyRatio;
    scenario.topics[1].has_retention = true;
    scenario.settings[0] = "log.dirs=/data,/more".to_owned();
    scenario.settings.push("core.count=2\nlog.cleaner.backoff.ms=150".to_owned());
    scenario.workloads.push(|stage| shuffle_cores(stage).boxed_local());
    scenario.workloads.push(|stage| move_between_log_dirs(stage).boxed_local());
    scenario.run();
}

#[test]
fn one_node_keeps_its_promises() {
    for_each_seed(0..30, on_one_node);
}

#[test]
fn three_nodes_keep_their_promises() {
    for_each_seed(0..40, on_three_nodes);
}

#[test]
fn larger_clusters_and_separate_roles_keep_their_promises() {
    for_each_seed(0..12, on_other_shapes);
}

#[test]
fn compaction_and_deletion_meet_every_kind_of_move() {
    for_each_seed(0..4, with_every_kind_of_move);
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
