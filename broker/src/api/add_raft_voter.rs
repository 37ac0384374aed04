//! AddRaftVoter.

use super::outcome::code_and_message;
use corelane_protocol::{BrokerId, ErrorCode, Str, Uuid, messages::add_raft_voter::*};
use corelane_quorum::{Endpoint, Member, MemberId, Refusal, Request};

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(call: &Call<'_>, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: AddRaftVoterRequest,
) -> AddRaftVoterResponse {
    let add = async {
        access.require(Operation::Alter, Resource::Cluster)?;
        let AddRaftVoterRequest { cluster_id, voter_id, voter_directory_id, listeners, .. } =
            &request;
        let id = checked_voter(io, controller, cluster_id, *voter_id, *voter_directory_id).await?;
        let quorum = controller.describe_quorum(io).await?;
        let mut leaders = quorum.nodes.iter().filter(|node| node.member.id.node == quorum.leader);
        let used = leaders.find_map(|node| node.member.endpoints.first());
        let used = used.map_or("", |endpoint| endpoint.name.as_str());
        let listener = listeners.iter().find(|listener| listener.name.eq_ignore_ascii_case(used));
        let Some(Listener { name, host, port }) = listener else {
            let message = format!("The voter needs a listener named {used}, as the leader has.");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
        };
        let endpoints =
            vec![Endpoint { name: name.to_string(), host: host.to_string(), port: *port }];
        let voter = Member { id, votes: true, endpoints };
        controller.change(io, Request::AddVoter(voter), request.timeout_ms).await
    };
    let (error_code, error_message) = code_and_message(add.await);
    AddRaftVoterResponse { error_code, error_message, ..Default::default() }
}

pub(super) async fn checked_voter(
    io: &Io,
    controller: &ControllerClient,
    cluster_id: &Option<Str>,
    node: i32,
    directory: Uuid,
) -> Result<MemberId, Refusal> {
    if let Some(named) = cluster_id {
        let actual = controller.describe_quorum(io).await?.cluster_id;
        if **named != actual.to_string() {
            let message = format!("The request is for cluster {named}, but this is {actual}.");
            return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
        }
    }
    if node < 0 || directory == Uuid::ZERO {
        let message = "A voter is named by its node id and its directory id.";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    }
    Ok(MemberId { node: BrokerId(node), directory })
}
