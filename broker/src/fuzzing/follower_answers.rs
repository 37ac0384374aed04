//! A follower's answers to a running leader. Each part of the input answers one push: it is a
//! sealed status without its checksum.

use std::time::Duration;

use corelane_protocol::{RequestHeader, batch::BatchBuilder};
use corelane_quorum::{Levels, seal, unseal};

use super::{
    Target,
    messages::request_frame,
    node::{Kept, PORT, Rig, Wire, produce},
    target::{joined, parts, with_checksum},
};
use crate::{
    platform::Io,
    replication::wire::{self, Position, Push, Status, Welcome},
};

pub(super) const TARGET: Target = Target { name: "follower_answers", run, seeds, max_mib: 64 };

const LONGEST_INPUT: Duration = Duration::from_secs(3);

thread_local!(static RIG: Kept = const { Kept::new(None) });

fn run(input: &[u8]) {
    let statuses = parts(input).into_iter().take(12).flat_map(|it| unseal(&with_checksum(it)));
    let statuses: Vec<Status> = statuses.collect();
    Rig::reuse(
        &RIG,
        || Rig::start(&[1, 2], ""),
        async |rig| {
            let (io, follower) = (rig.sim.io(), rig.sim.host("n2"));
            follower.kill();
            // It keeps its port afterwards, or the controller would find it dead.
            let (done, is_done) = io.reply::<()>();
            follower.start(async move |io| {
                let listener = io.listen("", PORT).await.expect("the port is free");
                while let Ok(socket) = io.accept(&listener).await
                    && follow(&io, Wire::new(&io, socket), &statuses).await.is_none()
                {
                }
                drop(done);
                futures_lite::future::pending::<()>().await;
            });
            if let Some(mut client) = Wire::dial(&io, 1).await {
                client
                    .exchange(&request_frame(&produce(rig.topic_id, 1, BatchBuilder::new()), 12))
                    .await;
            }
            io.timeout_at(io.now() + LONGEST_INPUT, is_done).await;
        },
    );
}

/// `None` if the caller is no leader.
async fn follow(io: &Io, mut link: Wire, statuses: &[Status]) -> Option<()> {
    link.receive().await?;
    link.send(&seal(&Welcome { broker_epoch: i64::MAX, levels: Levels::KNOWN })).await?;
    let mut statuses = statuses.iter().copied().peekable();
    while statuses.peek().is_some()
        && let Some(frame) = link.receive().await
    {
        let (_, mut body) = RequestHeader::decode(frame).expect("a leader's request has a header");
        let pushes: Vec<Push> =
            wire::take_sealed(&mut body).and_then(|it| unseal(&it)).expect("pushes");
        assert_eq!(pushes.iter().map(|push| push.record_bytes as usize).sum::<usize>(), body.len());
        link.send(&seal(&Vec::from_iter(statuses.by_ref().take(pushes.len())))).await;
    }
    io.sleep(Duration::from_millis(5)).await;
    Some(())
}

fn seeds() -> Vec<Vec<u8>> {
    let at = |end, last_epoch| Status::At(Position { end, last_epoch });
    let stored = Status::Stored { end: 3, start: 0, has_room: true };
    let conversations = [
        vec![at(2, 0), stored, stored],
        vec![at(9, 1), Status::NotReady, at(0, -1), stored],
        vec![at(1, 0), Status::Compacted(1), Status::Broken, Status::Moved(0)],
    ];
    conversations.map(|all| joined(all.iter().map(|status| seal(status).split_off(4)))).into()
}
