use std::{cell::RefCell, future::pending, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use corelane_storage::Disk;
use futures_lite::future::{poll_once, yield_now};
use futures_util::future::join_all;

use super::{connected_pair, recv_count, spec};
use crate::platform::{
    Instant, Io, ReplyTo,
    sync::{Notify, Semaphore},
};

on_every_engine!(
    sleeps_end_in_deadline_order_and_never_early,
    a_timeout_gives_the_result_or_none,
    end_of_turn_follows_runnable_tasks_and_pause_follows_that,
    a_task_that_never_rests_starves_neither_timers_nor_the_end_of_turn,
    mailboxes_keep_each_senders_order,
    no_wake_up_is_lost_between_cores,
    a_reply_that_nobody_will_give_is_none,
    a_core_takes_its_tasks_and_their_sockets_with_it,
    a_semaphore_serves_in_order_and_skips_those_who_left,
    a_notification_counts_from_the_call,
    random_ids_differ_and_never_start_with_a_dash,
);

const MS: Duration = Duration::from_millis(1);

async fn sleeps_end_in_deadline_order_and_never_early(io: Io, _: PathBuf) {
    let (io, start, order) = (&io, io.now(), &RefCell::new(Vec::new()));

    // Enough of them for `join_all` to poll in the order of waking.
    join_all((0..40).rev().map(|n| async move {
        io.sleep_until(start + MS * n / 4).await;
        assert!(io.now() >= start + MS * n / 4);
        order.borrow_mut().push(n);
    }))
    .await;

    assert_eq!(order.take(), Vec::from_iter(0..40));
}

async fn a_timeout_gives_the_result_or_none(io: Io, _: PathBuf) {
    assert_eq!(io.timeout_at(io.now() + MS, pending::<()>()).await, None);
    assert_eq!(io.timeout_at(Instant::ZERO, async { 1 }).await, Some(1));
    assert_eq!(io.timeout_at(io.now() + Duration::MAX, io.sleep(MS)).await, Some(()));
}

async fn end_of_turn_follows_runnable_tasks_and_pause_follows_that(io: Io, _: PathBuf) {
    let (events, mut seen) = io.mailbox();
    let (pauser, gatherer, worker) = (events.clone(), events.clone(), events.clone());
    let (pausing, gathering) = (io.clone(), io.clone());
    io.spawn(async move {
        pausing.pause().await;
        pauser.send("visited");
    });
    io.spawn(async move {
        gathering.end_of_turn().await;
        gatherer.send("end of turn");
    });
    io.spawn(async move { worker.send("work") });
    events.send("spawner");

    for expected in ["spawner", "work", "end of turn", "visited"] {
        assert_eq!(seen.recv().await, expected);
    }
}

async fn a_task_that_never_rests_starves_neither_timers_nor_the_end_of_turn(io: Io, _: PathBuf) {
    let spins = Rc::new(RefCell::new(0));
    let counter = spins.clone();
    io.spawn(async move {
        loop {
            *counter.borrow_mut() += 1;
            yield_now().await;
        }
    });

    io.sleep(MS).await;
    io.end_of_turn().await;

    assert!(*spins.borrow() > 0);
}

async fn mailboxes_keep_each_senders_order(io: Io, _: PathBuf) {
    let (sender, mut receiver) = io.mailbox();
    let cores = [0, 1, 2].map(|core| {
        let sender = sender.clone();
        let send_all = async move |io: Io| {
            for n in 0..1000 {
                sender.send((core, n));
                io.pause().await;
            }
        };
        io.start_core(spec("sender"), send_all).unwrap()
    });

    let mut expected = [0; 3];
    while expected != [1000; 3] {
        let (core, n) = receiver.recv().await;
        assert_eq!(n, expected[core]);
        expected[core] += 1;
    }
    join_all(cores).await;
}

async fn no_wake_up_is_lost_between_cores(io: Io, _: PathBuf) {
    let (introduce, introduction) = io.reply();
    let doubler = io.start_core(spec("doubler"), async |io: Io| {
        let (sender, mut questions) = io.mailbox::<Option<(u32, ReplyTo<u32>)>>();
        introduce.send(sender);
        while let Some((n, reply_to)) = questions.recv().await {
            reply_to.send(n * 2);
        }
    });
    let questions = introduction.await.unwrap();

    for n in 0..3000 {
        let (reply_to, reply) = io.reply();
        questions.send(Some((n, reply_to)));
        assert_eq!(reply.await, Some(n * 2));
    }
    questions.send(None);
    doubler.unwrap().await;
}

async fn a_reply_that_nobody_will_give_is_none(io: Io, _: PathBuf) {
    let (sender, receiver) = io.mailbox();
    let [(early_to, early), (late_to, late)] = [io.reply::<()>(), io.reply()];

    sender.send(early_to);
    drop(receiver);
    sender.send(late_to);

    assert_eq!((early.await, late.await), (None, None));
}

async fn a_core_takes_its_tasks_and_their_sockets_with_it(io: Io, _: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    let token = Arc::new(());
    let held = token.clone();

    let core = io.start_core(spec("brief"), async |io: Io| {
        let task_io = io.clone();
        io.spawn(async move {
            let _held = held;
            recv_count(&task_io, &server).await.unwrap();
        });
        io.sleep(MS).await;
    });
    core.unwrap().await;

    assert_eq!(Arc::strong_count(&token), 1);
    assert_eq!(recv_count(&io, &client).await.unwrap(), 0);
}

async fn a_semaphore_serves_in_order_and_skips_those_who_left(io: Io, _: PathBuf) {
    let semaphore = Semaphore::new(10);
    let held = semaphore.acquire(6).await;
    let mut leaver = Box::pin(semaphore.acquire(5));
    assert!(poll_once(&mut leaver).await.is_none());
    assert!(semaphore.try_acquire(1).is_none(), "it would overtake a waiter");
    let (granted, mut grants) = io.mailbox();
    for amount in [99, 1] {
        let (semaphore, granted) = (semaphore.clone(), granted.clone());
        io.spawn(async move {
            let _permit = semaphore.acquire(amount).await;
            granted.send((amount, semaphore.available()));
        });
    }
    io.pause().await;

    drop(held);
    drop(leaver);

    assert_eq!([grants.recv().await, grants.recv().await], [(99, 0), (1, 9)]);
}

async fn a_notification_counts_from_the_call(_: Io, _: PathBuf) {
    let notify = Notify::new();
    let before = notify.notified();

    notify.notify_all();

    assert_eq!(poll_once(before).await, Some(()));
    assert_eq!(poll_once(notify.notified()).await, None);
    assert!(!notify.has_waiters());
}

async fn random_ids_differ_and_never_start_with_a_dash(io: Io, _: PathBuf) {
    let ids = std::collections::BTreeSet::from_iter((0..1000).map(|_| io.random_uuid()));

    assert_eq!(ids.len(), 1000);
    assert!(!ids.iter().any(|id| id.to_string().starts_with('-')));
    assert_ne!(io.random(), io.random());
}
