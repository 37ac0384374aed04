//! Simulated processes and links, and that a seed replays.

use std::{collections::BTreeSet, future::pending, io::ErrorKind, path::Path, time::Duration};

use bytes::BytesMut;
use corelane_storage::{Disk, OpenMode};

use super::{connected_pair, pattern, pieces, recv_count, recv_exactly, spec};
use crate::platform::{
    Io, Socket,
    sim::{Host, Sim},
};

const SECOND: Duration = Duration::from_secs(1);

/// Gives each connection a core, which logs and echoes what it gets.
async fn echo_server(io: Io) {
    let listener = io.listen("", 7).await.unwrap();
    loop {
        let socket = io.accept(&listener).await.unwrap();
        let echo = async move |io: Io| {
            let log = io.open(Path::new("/log"), OpenMode::Create).await.unwrap();
            while let (Ok(1..), buffer) = io.recv(&socket, BytesMut::new()).await {
                let mut pieces = vec![buffer.freeze()];
                io.write_at(&log, io.random() % 4096, pieces.clone()).await.unwrap();
                _ = io.send(&socket, &mut pieces, false).await;
            }
        };
        drop(io.start_core(spec("echo"), echo).unwrap());
    }
}

async fn serve_and_connect(sim: &Sim) -> (Host, Socket) {
    let host = sim.host("server");
    host.start(echo_server);
    sim.sleep(SECOND).await;
    (host, sim.io().connect("server", 7).await.unwrap())
}

/// What a one-byte request gets within a second.
async fn ask(sim: &Sim, socket: &Socket) -> Option<Result<usize, ErrorKind>> {
    sim.io().send(socket, &mut pieces("?"), false).await.unwrap();
    hear(sim, socket).await
}

async fn hear(sim: &Sim, socket: &Socket) -> Option<Result<usize, ErrorKind>> {
    let io = sim.io();
    let heard = io.timeout_at(io.now() + SECOND, recv_count(&io, socket)).await;
    heard.map(|count| count.map_err(|error| error.kind()))
}

#[test]
fn one_seed_gives_one_trace_and_other_seeds_give_others() {
    let trace = |seed| {
        let sim = Sim::new(seed);
        for _ in 0..3 {
            sim.run(async {
                let (host, socket) = serve_and_connect(&sim).await;
                sim.io().send(&socket, &mut vec![pattern(20_000)], false).await.unwrap();
                assert_eq!(recv_exactly(&sim.io(), &socket, 20_000).await, pattern(20_000));
                host.power_loss();
            });
        }
        sim.trace_hash()
    };

    let traces = Vec::from_iter((0..10).map(trace));

    assert_eq!(traces, Vec::from_iter((0..10).map(trace)));
    assert_eq!(BTreeSet::from_iter(traces).len(), 10);
}

#[test]
fn a_killed_process_resets_its_peers_and_refuses_new_ones() {
    let sim = Sim::new(1);
    sim.run(async {
        let (host, socket) = serve_and_connect(&sim).await;

        host.kill();

        assert_eq!(hear(&sim, &socket).await, Some(Err(ErrorKind::ConnectionReset)));
        let refusal = sim.io().connect("server", 7).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_host_without_power_is_silent_until_it_is_back() {
    let sim = Sim::new(1);
    sim.run(async {
        let (host, socket) = serve_and_connect(&sim).await;

        host.power_loss();

        assert_eq!(ask(&sim, &socket).await, None);
        let io = sim.io();
        assert!(io.timeout_at(io.now() + SECOND, io.connect("server", 7)).await.is_none());
        host.power_on();
        assert_eq!(hear(&sim, &socket).await, Some(Err(ErrorKind::ConnectionReset)));
    });
}

#[test]
fn only_power_loss_changes_the_boot_id() {
    let sim = Sim::new(1);
    let host = sim.host("node");
    let boot_id = || sim.run(host.start(async |io| io.boot_id()));
    let first = boot_id();

    host.kill();
    assert_eq!(boot_id(), first);
    host.power_loss();
    assert_ne!(boot_id(), first);
}

#[test]
fn a_paused_process_answers_once_resumed() {
    let sim = Sim::new(1);
    sim.run(async {
        let (host, socket) = serve_and_connect(&sim).await;

        host.pause();
        assert_eq!(ask(&sim, &socket).await, None);
        host.resume();
        assert_eq!(hear(&sim, &socket).await, Some(Ok(1)));
    });
}

#[test]
fn a_process_runs_until_it_is_terminated() {
    let sim = Sim::new(1);
    let host = sim.host("node");
    let exit = host.start(async |io| io.shutdown_signal().await);
    sim.run(sim.sleep(SECOND));
    assert!(host.is_running());

    host.terminate();

    assert_eq!(sim.run(exit), Some(()));
    assert!(!host.is_running());
}

#[test]
fn links_are_blocked_one_way_delayed_and_reset() {
    let sim = Sim::new(1);
    sim.run(async {
        let (host, socket) = serve_and_connect(&sim).await;

        sim.block_link("server", "test");
        assert_eq!(ask(&sim, &socket).await, None);
        assert!(host.disk().read("/log").contains(&b'?'), "the other direction still works");
        sim.heal_link("server", "test");
        assert_eq!(hear(&sim, &socket).await, Some(Ok(1)));

        sim.delay_link("test", "server", SECOND * 3 / 2);
        assert_eq!(ask(&sim, &socket).await, None);
        assert_eq!(hear(&sim, &socket).await, Some(Ok(1)));

        sim.reset_connections("test", "server");
        assert_eq!(hear(&sim, &socket).await, Some(Err(ErrorKind::ConnectionReset)));
    });
}

#[test]
fn a_range_that_is_rewritten_after_send_file_reaches_the_peer_changed() {
    let sim = Sim::new(1);
    let io = sim.io();
    sim.run(async {
        let (client, server) = connected_pair(&io).await;
        let file = io.open(Path::new("/file"), OpenMode::Create).await.unwrap();
        io.write_at(&file, 0, pieces("old")).await.unwrap();

        io.send_file(&server, &file, 0, 3).await.unwrap();
        io.write_at(&file, 0, pieces("new")).await.unwrap();

        assert_eq!(recv_exactly(&io, &client, 3).await, "new");
    });
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_run_that_can_never_end_panics() {
    Sim::new(1).run(pending::<()>());
}

#[test]
#[should_panic(expected = "time limit")]
fn a_run_that_goes_on_too_long_panics() {
    let sim = Sim::new(1);
    sim.run(async {
        loop {
            sim.sleep(SECOND).await;
        }
    })
}
