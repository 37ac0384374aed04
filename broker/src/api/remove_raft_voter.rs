//! RemoveRaftVoter.

use super::{add_raft_voter::checked_voter, outcome::code_and_message};
use corelane_protocol::messages::remove_raft_voter::*;
use corelane_quorum::Request;

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    let RemoveRaftVoterRequest { cluster_id, voter_id, voter_directory_id } = request;
    let remove = async {
        access.require(Operation::Alter, Resource::Cluster)?;
        let id = checked_voter(io, controller, &cluster_id, voter_id, voter_directory_id).await?;
        controller.change(io, Request::RemoveVoter(id), 0).await
    };
    let (error_code, error_message) = code_and_message(remove.await);
    RemoveRaftVoterResponse { error_code, error_message, ..Default::default() }
}
