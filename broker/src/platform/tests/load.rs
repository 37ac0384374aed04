//! What a real core knows of its own time.
#![allow(clippy::disallowed_methods, reason = "a stall needs a call that blocks")]

use std::time::Duration;

use corelane_storage::Disk;

use super::kernel::on_both_engines;

#[test]
fn a_task_that_blocks_its_core_counts_as_a_stall() {
    on_both_engines(async |io, _| {
        let (before, blocked) = (io.load().stalls, Duration::from_millis(60));
        io.spawn(async move { std::thread::sleep(blocked) });
        io.sleep(Duration::from_millis(1)).await;

        assert!(io.load().stalls > before && io.load().longest_stall >= blocked);
    });
}

#[test]
fn a_core_spins_only_when_told_to_and_still_meets_its_timers() {
    on_both_engines(async |io, _| {
        io.sleep(Duration::from_millis(5)).await;
        assert_eq!(io.load().spinning, Duration::ZERO);

        io.set_spin(Duration::from_secs(3600));
        while io.load().spinning.is_zero() {
            io.sleep(Duration::from_millis(5)).await;
        }
    });
}

#[test]
fn background_work_beside_other_work_keeps_to_its_share() {
    on_both_engines(async |io, _| {
        io.set_background_share(0.2);
        let other = io.clone();
        io.spawn(async move {
            loop {
                other.pause().await;
            }
        });
        let ((done, ended), worker, began) = (io.reply(), io.clone(), io.precise_now());
        io.spawn(async move {
            for _ in 0..4 {
                worker.pace().await;
                std::thread::sleep(Duration::from_millis(1));
            }
            worker.pace().await;
            done.send(());
        });
        ended.await;

        assert!(io.load().background >= Duration::from_millis(4));
        assert!(io.precise_now() - began >= Duration::from_millis(19));
    });
}
