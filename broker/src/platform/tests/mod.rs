//! `files`, `sockets` and `tasks` hold every engine to the same behaviour. The rest test one kind.

use std::path::PathBuf;

use bytes::{Bytes, BytesMut};

use super::{CoreSpec, EngineChoice, Io, Socket, run_main_core, sim::Sim};

/// Makes each `async fn(io, folder)` a test on all three engines.
macro_rules! on_every_engine {
    ($($test:ident),* $(,)?) => {
        mod uring {
            $(#[test] fn $test() { super::super::on_os(super::super::EngineChoice::Uring, super::$test) })*
        }
        mod epoll {
            $(#[test] fn $test() { super::super::on_os(super::super::EngineChoice::Epoll, super::$test) })*
        }
        mod sim {
            $(#[test] fn $test() { super::super::on_sim(super::$test) })*
        }
    };
}

mod files;
mod kernel;
mod load;
mod sim_disk;
mod sim_hosts;
mod sockets;
mod tasks;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

fn spec(name: &str) -> CoreSpec {
    CoreSpec { name: name.to_owned(), cpu: None }
}

fn on_os(engine: EngineChoice, test: impl AsyncFnOnce(Io, PathBuf)) {
    let folder = tempfile::tempdir().unwrap();
    let main = async |io: Io| {
        let deadline = io.now() + PATIENCE;
        io.timeout_at(deadline, test(io.clone(), folder.path().to_owned())).await;
        // The timeout's own wake-up could let a test with a lost wake-up finish.
        assert!(io.now() < deadline, "the test hung");
    };
    run_main_core(engine, spec("main"), main).unwrap();
}

fn on_sim(test: impl AsyncFnOnce(Io, PathBuf) + Copy + 'static) {
    for seed in 0..5 {
        let sim = Sim::new(seed);
        let host = sim.host("node");
        host.disk().create_dir("/data");
        sim.run(host.start(async move |io| test(io, "/data".into()).await)).unwrap();
    }
}

/// Bytes in which a shifted or repeated stretch shows.
fn pattern(len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes.into()
}

fn pieces(text: &'static str) -> Vec<Bytes> {
    vec![Bytes::from(text)]
}

/// The client's end and the server's.
async fn connected_pair(io: &Io) -> (Socket, Socket) {
    let listener = io.listen("127.0.0.1", 0).await.unwrap();
    let client = io.connect("127.0.0.1", listener.local_addr().port()).await.unwrap();
    (client, io.accept(&listener).await.unwrap())
}

async fn recv_exactly(io: &Io, socket: &Socket, len: usize) -> Bytes {
    let mut buffer = BytesMut::with_capacity(len);
    while buffer.len() < len {
        let count;
        (count, buffer) = io.recv(socket, buffer).await;
        assert_ne!(count.unwrap(), 0, "closed after {} of {len} bytes", buffer.len());
    }
    buffer.freeze()
}

async fn recv_count(io: &Io, socket: &Socket) -> std::io::Result<usize> {
    io.recv(socket, BytesMut::new()).await.0
}
