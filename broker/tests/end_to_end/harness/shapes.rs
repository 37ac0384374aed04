//! Runs one test on nodes with different core counts and engines.

use std::io::{self, Write};
use std::sync::{LazyLock, mpsc};
use std::{env, thread};

use super::Node;

#[derive(Clone, Copy)]
pub struct Shape {
    pub cores: usize,
    pub engine: &'static str,
}

impl Shape {
    /// For tests that do not depend on cores or engine.
    pub const ANY: Self = Self { cores: 2, engine: "auto" };
}

pub fn against_kafka() -> bool {
    match env::var("CORELANE_TEST_BROKER").as_deref() {
        Ok("kafka") => true,
        Ok("corelane") | Err(_) => false,
        Ok(other) => panic!("CORELANE_TEST_BROKER is `{other}`; use `corelane` or `kafka`"),
    }
}

pub fn host_allows_io_uring() -> bool {
    static ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let error = io_uring::IoUring::new(2).err();
        if let Some(error) = &error {
            // Not `eprintln!`, which a passing test would swallow.
            let _ = writeln!(io::stderr(), "WARNING: testing epoll only; io_uring gives: {error}");
        }
        error.is_none()
    });
    *ALLOWED
}

/// Runs `test` on started nodes with 1 and 4 cores on both engines. With Kafka, which is slow to
/// start, all such tests share one node.
pub fn on_every_shape(test: impl Fn(&Node) + Sync) {
    match against_kafka() {
        true => test(&SHARED_KAFKA),
        false => on_own_nodes(|node| test(node.start())),
    }
}

/// As [`on_every_shape`], but the test sets up, starts and restarts each node itself.
pub fn on_own_nodes(test: impl Fn(&mut Node) + Sync) {
    match against_kafka() {
        true => test(&mut Node::new(Shape::ANY)),
        false => side_by_side(&[1, 4], test),
    }
}

/// As [`on_own_nodes`], for what Kafka does differently or not at all.
pub fn on_corelane_only(test: impl Fn(&mut Node) + Sync) {
    if !against_kafka() {
        side_by_side(&[1, 4], test);
    }
}

/// As [`on_corelane_only`] with four cores alone, for tests that are heavy or set the core count.
pub fn on_both_engines(test: impl Fn(&mut Node) + Sync) {
    if !against_kafka() {
        side_by_side(&[4], test);
    }
}

/// Runs `test` on one Corelane node that has not been started.
pub fn on_one_node(test: impl FnOnce(&mut Node)) {
    if !against_kafka() {
        test(&mut Node::new(Shape::ANY));
    }
}

fn side_by_side(core_counts: &[usize], test: impl Fn(&mut Node) + Sync) {
    let engines: &[_] = if host_allows_io_uring() { &["uring", "epoll"] } else { &["epoll"] };
    let test = &test;
    thread::scope(|scope| {
        for &engine in engines {
            for &cores in core_counts {
                let named = thread::Builder::new().name(format!("{cores} cores on {engine}"));
                let run = move || test(&mut Node::new(Shape { cores, engine }));
                named.spawn_scoped(scope, run).unwrap();
            }
        }
    });
}

static SHARED_KAFKA: LazyLock<Node> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut node = Node::new(Shape::ANY);
        node.with_quick_groups().start();
        sender.send(node).unwrap();
        // The process lives only as long as the thread that started it.
        loop {
            thread::park();
        }
    });
    receiver.recv().expect("Kafka did not start")
});
