//! The APIs that tools use with `--bootstrap-controller`.

use std::ops::RangeInclusive;

use bytes::Bytes;
use corelane_protocol::{
    ApiKey, Encoder, Request, RequestHeader, frame,
    messages::{self, api_versions::ApiVersionsRequest},
};

use super::{api_versions, decode, describe_cluster};
use crate::{connection::Closed, controller::ControllerClient, platform::Io, security::Access};

macro_rules! controller_apis {
    ($($module:ident::$request:ident,)*) => {
        const SERVED: &[(ApiKey, RangeInclusive<i16>)] = &[
            (ApiVersionsRequest::KEY, ApiVersionsRequest::VERSIONS),
            $((messages::$module::$request::KEY, messages::$module::$request::VERSIONS),)*
        ];

        pub(crate) async fn answer_on_controller(
            io: &Io,
            controller: &ControllerClient,
            access: Access<'_>,
            header: &RequestHeader,
            body: Bytes,
            out: &mut Encoder,
        ) -> Result<(), Closed> {
            let (id, version) = (header.correlation_id, header.api_version);
            match header.api_key {
                ApiKey::API_VERSIONS => answer_api_versions(header, body, out)?,
                ApiKey::DESCRIBE_CLUSTER if version == 0 => {
                    let response = describe_cluster::answer_version_0(io, controller, access, decode(header, body)?).await;
                    frame::encode_response::<messages::describe_cluster::DescribeClusterRequest>(out, id, version, &response);
                }
                $(messages::$module::$request::KEY => {
                    let response = super::$module::answer(io, controller, access, decode(header, body)?).await;
                    frame::encode_response::<messages::$module::$request>(out, id, version, &response);
                })*
                key => return Err(Closed::Unsupported { key, version }),
            }
            Ok(())
        }
    };
}

controller_apis! {
    add_raft_voter::AddRaftVoterRequest,
    alter_partition_reassignments::AlterPartitionReassignmentsRequest,
    alter_user_scram_credentials::AlterUserScramCredentialsRequest,
    create_acls::CreateAclsRequest,
    delete_acls::DeleteAclsRequest,
    describe_acls::DescribeAclsRequest,
    describe_cluster::DescribeClusterRequest,
    describe_quorum::DescribeQuorumRequest,
    elect_leaders::ElectLeadersRequest,
    list_partition_reassignments::ListPartitionReassignmentsRequest,
    remove_raft_voter::RemoveRaftVoterRequest,
    sasl_authenticate::SaslAuthenticateRequest,
    sasl_handshake::SaslHandshakeRequest,
    unregister_broker::UnregisterBrokerRequest,
}

fn answer_api_versions(
    header: &RequestHeader,
    body: Bytes,
    out: &mut Encoder,
) -> Result<(), Closed> {
    let (version, response) = match header.api_version {
        known if ApiVersionsRequest::VERSIONS.contains(&known) => {
            (known, api_versions::list(SERVED, &decode(header, body)?, known))
        }
        _ => (0, api_versions::refuse_version()),
    };
    frame::encode_response::<ApiVersionsRequest>(out, header.correlation_id, version, &response);
    Ok(())
}
