//! How a node without a metadata log gets one: it founds a cluster, or a controller seeds it.

use std::time::Duration;

use corelane_protocol::Uuid;
use corelane_quorum::{
    Member, Stored,
    peer::{Frame, Hello, Status},
    scram::ScramUsers,
};

use super::{
    ControllerError, Event,
    peers::{Notice, Peers},
};
use crate::{
    config::Config,
    platform::{Io, Receiver},
};

const FIRST_REPORT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(10);

/// `cluster_id` and `first_users` are what this node was formatted with.
pub(super) async fn found_or_join(
    io: &Io,
    config: &Config,
    cluster_id: Option<Uuid>,
    first_users: &ScramUsers,
    peers: &mut Peers,
    events: &mut Receiver<Event>,
) -> Result<Stored, ControllerError> {
    if config.runs_alone() {
        let id = cluster_id.unwrap_or_else(|| io.random_uuid());
        return Ok(Stored::founding(id, vec![member_of(peers.me())]).with_users(first_users));
    }
    peers.set_status(Status { cluster_id, ..Status::default() });
    let (mut tick_at, mut report_at) = (io.now() + peers.tick_length, io.now() + FIRST_REPORT);
    loop {
        match io.timeout_at(tick_at, events.recv()).await {
            Some(Event::Network(event)) => {
                if let Some(Notice::Frame(_, Frame::Seed(snapshot))) = peers.take_in(event)
                    && snapshot.index > 0
                {
                    let levels = peers.me().levels;
                    match snapshot.image().and_then(|image| levels.check(image.format_level())) {
                        Ok(()) => return Ok(Stored::from_snapshot(snapshot)),
                        Err(cause) if cause.needs_other_release() => {
                            let what = "the cluster's metadata".to_owned();
                            return Err(ControllerError::OtherRelease { what, cause });
                        }
                        Err(cause) => tracing::warn!("ignoring a controller's snapshot: {cause}"),
                    }
                }
            }
            Some(_) => {}
            None => {
                peers.tick();
                tick_at = io.now() + peers.tick_length;
            }
        }
        peers.check_cluster()?;
        if let Some((given_id, members)) = founders(peers) {
            let id = given_id.unwrap_or_else(|| io.random_uuid());
            tracing::info!("founding cluster {id} with {} voter(s)", members.len());
            return Ok(Stored::founding(id, members).with_users(first_users));
        }
        if io.now() >= report_at {
            report_at = io.now() + REPORT_EVERY;
            tracing::info!("waiting to join or found a cluster; {}", whom_it_waits_for(peers));
        }
    }
}

pub(super) fn member_of(hello: &Hello) -> Member {
    Member { id: hello.id, votes: true, endpoints: hello.endpoint.iter().cloned().collect() }
}

/// The first voters, if it falls to this node to found the cluster. Every configured controller
/// must have answered and be empty: one that is missing may hold the cluster that exists.
fn founders(peers: &Peers) -> Option<(Option<Uuid>, Vec<Member>)> {
    let seeds: Vec<_> = peers.seeds().map(|(_, seed)| seed).collect::<Option<_>>()?;
    let given_id = seeds.iter().find_map(|(_, status)| status.cluster_id);
    let can_found = |status: &Status| {
        status.position == 0 && status.cluster_id.is_none_or(|id| Some(id) == given_id)
    };
    let mut members: Vec<_> = seeds.iter().map(|(hello, _)| member_of(hello)).collect();
    members.sort_by_key(|member| member.id);
    members.dedup();
    let is_mine = members.first()?.id == peers.me().id
        && seeds.iter().all(|(_, status)| can_found(status))
        && members.windows(2).all(|pair| pair[0].id.node != pair[1].id.node);
    is_mine.then_some((given_id, members))
}

pub(super) fn whom_it_waits_for(peers: &Peers) -> String {
    let silent: Vec<_> =
        peers.seeds().filter(|(_, seed)| seed.is_none()).map(|(at, _)| at.to_string()).collect();
    match silent.is_empty() {
        true => "every configured controller answers; check that their ids, cluster ids and \
                 lists of voters fit together"
            .to_owned(),
        false => format!("no controller answers at {}", silent.join(", ")),
    }
}
