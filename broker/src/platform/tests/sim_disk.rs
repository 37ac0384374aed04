//! What the simulated disk keeps and loses.

use std::{collections::BTreeSet, future::pending, io::ErrorKind, path::Path, time::Duration};

use corelane_storage::{Disk, OpenMode};

use super::{pattern, pieces};
use crate::platform::{
    File, Io,
    sim::{DiskFault, Host, Sim},
};

const FILE: &str = "/data/file";

/// Runs `work` on a durable, empty file, and leaves the process ended.
fn after(seed: u64, work: impl AsyncFnOnce(Io, File, Host) + 'static) -> (Sim, Host) {
    let sim = Sim::new(seed);
    let (host, own_host) = (sim.host("node"), sim.host("node"));
    host.disk().write(FILE, "");
    let exit = host.start(async |io| {
        let file = io.open(Path::new(FILE), OpenMode::Existing).await.unwrap();
        work(io, file, own_host).await;
    });
    sim.run(exit).unwrap();
    (sim, host)
}

#[test]
fn power_loss_spares_synced_bytes_and_drops_keeps_or_tears_the_rest() {
    let tail = vec![7; 4096];
    let mut outcomes = BTreeSet::new();
    for seed in 0..100 {
        let unsynced = tail.clone();
        let (_sim, host) = after(seed, async |io, file, _| {
            io.write_at(&file, 0, vec![pattern(512)]).await.unwrap();
            io.sync(&file).await.unwrap();
            io.write_at(&file, 512, vec![unsynced.into()]).await.unwrap();
        });

        host.power_loss();

        let content = host.disk().read(FILE);
        let (synced, rest) = content.split_at(512);
        assert_eq!(synced, pattern(512));
        assert!(rest.chunks(512).all(|sector| sector.iter().all(|byte| *byte == sector[0])));
        outcomes.insert(match rest {
            [] => "dropped",
            _ if rest == tail => "kept",
            _ if rest.windows(2).any(|pair| pair == [0, 7]) => "data after a hole",
            [.., 0] => "zeroes at the end",
            _ => "cut",
        });
    }
    assert_eq!(outcomes.len(), 5, "{outcomes:?}");
}

#[test]
fn a_synced_write_saves_only_its_own_bytes() {
    let outcomes = BTreeSet::from_iter((0..40).map(|seed| {
        let (_sim, host) = after(seed, async |io, file, _| {
            io.write_at(&file, 0, pieces("a")).await.unwrap();
            io.write_synced_at(&file, 1, pieces("b")).await.unwrap();
        });
        host.power_loss();
        host.disk().read(FILE)
    }));

    assert_eq!(outcomes, [b"\0b".to_vec(), b"ab".to_vec()].into());
}

#[test]
fn a_rename_is_atomic_and_certain_only_once_its_folder_is_synced() {
    let outcomes = |sync_folder: bool| {
        BTreeSet::from_iter((0..40).map(|seed| {
            let (_sim, host) = after(seed, async move |io, _, _| {
                io.rename(Path::new(FILE), Path::new("/data/new")).await.unwrap();
                if sync_folder {
                    io.sync_dir(Path::new("/data")).await.unwrap();
                }
            });
            host.power_loss();
            (host.disk().exists(FILE), host.disk().exists("/data/new"))
        }))
    };

    assert_eq!(outcomes(false), [(true, false), (false, true)].into());
    assert_eq!(outcomes(true), [(false, true)].into());
}

#[test]
fn a_kill_keeps_finished_writes_and_a_prefix_of_one_in_flight_and_frees_locks() {
    let sizes = BTreeSet::from_iter((0..40).map(|seed| {
        let (sim, host) = after(seed, async |_, _, _| ());
        let (report, writing) = sim.io().reply();
        let slow_host = host.clone();
        let exit = host.start(async move |io| {
            std::mem::forget(io.lock_file(Path::new(FILE)).await.unwrap());
            let file = io.open(Path::new(FILE), OpenMode::Existing).await.unwrap();
            io.write_at(&file, 0, pieces("done")).await.unwrap();
            slow_host.disk().slow_down(Duration::from_secs(1));
            report.send(());
            io.write_at(&file, 4, pieces("123")).await.unwrap();
            pending::<()>().await;
        });
        sim.run(writing);

        host.kill();

        assert_eq!(sim.run(exit), None);
        let relock = host.start(async |io| io.lock_file(Path::new(FILE)).await.is_ok());
        assert_eq!(sim.run(relock), Some(true));
        let content = host.disk().read(FILE);
        assert!(b"done123".starts_with(&content));
        content.len()
    }));

    assert_eq!(sizes, [4, 5, 6, 7].into());
}

#[test]
fn no_later_sync_saves_what_a_failed_one_covered() {
    let (_sim, host) = after(0, async |io, file, host| {
        io.write_at(&file, 0, pieces("lost")).await.unwrap();
        host.disk().fail(DiskFault::Sync, "");
        io.sync(&file).await.unwrap_err();
        host.disk().heal();
        io.sync(&file).await.unwrap();
    });
    assert_eq!(host.disk().read(FILE), b"lost");

    host.power_loss();

    assert!(host.disk().read(FILE).iter().all(|byte| *byte == 0));
}

#[test]
fn faults_hit_only_their_kind_and_path() {
    after(0, async |io, file, host| {
        host.disk().fail(DiskFault::Write, "/other");
        io.write_at(&file, 0, pieces("a")).await.unwrap();

        host.disk().fail(DiskFault::Full, "/data");
        let error = io.write_at(&file, 1, pieces("b")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        io.open(Path::new("/data/new"), OpenMode::Create).await.unwrap_err();
        assert_eq!(io.read_at(&file, 0, 1).await.unwrap(), "a");
        io.remove_file(Path::new(FILE)).await.unwrap();

        host.disk().fail(DiskFault::Read, "file");
        io.read_at(&file, 0, 1).await.unwrap_err();

        let start = io.now();
        host.disk().slow_down(Duration::from_secs(3));
        io.sync(&file).await.unwrap();
        assert!(io.now() - start >= Duration::from_secs(3));
    });
}

#[test]
fn direct_changes_are_durable_until_the_disk_is_wiped() {
    let (_sim, host) = after(0, async |_, _, _| ());
    let disk = host.disk();
    disk.write("/data/deep/log", "abc");
    disk.edit("/data/deep/log", |bytes| bytes[0] ^= 0x20);
    disk.remove(FILE);

    host.power_loss();

    assert_eq!(disk.files("/"), [Path::new("/data/deep/log")]);
    assert_eq!(disk.read("/data/deep/log"), b"Abc");
    disk.wipe();
    assert!(!disk.exists("/data"));
}
