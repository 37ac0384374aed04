//! What only the real engines have: CPUs, a page cache and a thread that sleeps.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "they ask the kernel")]

use std::{fs, path::PathBuf, time::Duration};

use corelane_storage::{Disk, OpenMode};
use futures_lite::future::zip;
use rustix::fs::{Advice, fadvise};

use super::{connected_pair, on_os, pattern, recv_exactly};
use crate::platform::{CoreSpec, EngineChoice, Io, available_cpus};

pub(super) fn on_both_engines(test: impl AsyncFnOnce(Io, PathBuf) + Copy) {
    on_os(EngineChoice::Uring, test);
    on_os(EngineChoice::Epoll, test);
}

#[test]
fn a_file_that_has_left_the_page_cache_is_read_and_sent_whole() {
    on_both_engines(async |io, folder| {
        let (path, content) = (folder.join("file"), pattern(3_000_000));
        let file = io.open(&path, OpenMode::Create).await.unwrap();
        io.write_synced_at(&file, 0, vec![content.clone()]).await.unwrap();
        let evict = || fadvise(fs::File::open(&path).unwrap(), 0, None, Advice::DontNeed).unwrap();
        let (client, server) = connected_pair(&io).await;

        evict();
        assert!(io.read_at(&file, 0, content.len()).await.unwrap() == content);
        evict();
        let sending = io.send_file(&server, &file, 0, content.len());
        let (sent, received) = zip(sending, recv_exactly(&io, &client, content.len())).await;

        sent.unwrap();
        assert!(received == content);
    });
}

#[test]
fn a_core_and_the_threads_that_work_for_it_are_held_to_its_cpu() {
    on_both_engines(async |io, folder| {
        let cpu = *available_cpus().allowed.last().unwrap();
        let spec = CoreSpec { name: "pinned".into(), cpu: Some(cpu) };
        let (report, masks) = io.reply();

        let core = io.start_core(spec, async move |io: Io| {
            let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
            io.sync(&file).await.unwrap();
            let ring_worker = format!("iou-wrk-{}\n", rustix::thread::gettid().as_raw_nonzero());
            let threads = fs::read_dir("/proc/self/task").unwrap();
            let masks = threads
                .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok())
                .filter(|status| status.contains("\tpinned") || status.contains(&ring_worker))
                .filter_map(|status| {
                    Some(status.split("Cpus_allowed_list:\t").nth(1)?.lines().next()?.to_owned())
                });
            report.send(masks.collect::<Vec<_>>());
        });

        let masks = masks.await.unwrap();
        assert!(masks.len() >= 2 && masks.iter().all(|mask| *mask == cpu.to_string()), "{masks:?}");
        core.unwrap().await;
    });
}

#[test]
fn an_idle_core_sleeps_once_and_does_not_spin() {
    on_both_engines(async |io, _| {
        let sleeps = || {
            let status = fs::read_to_string("/proc/thread-self/status").unwrap();
            let line =
                status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            line.unwrap().trim().parse::<u64>().unwrap()
        };
        // Other tests share the process's locks, so any one round may sleep more often.
        let mut counts = Vec::new();
        for _ in 0..5 {
            let before = sleeps();
            io.sleep(Duration::from_millis(30)).await;
            counts.push(sleeps() - before);
        }

        assert!(counts.contains(&1), "{counts:?}");
    });
}
