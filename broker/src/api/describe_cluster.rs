//! DescribeCluster.

use corelane_protocol::{ErrorCode, Str, messages::describe_cluster::*};

use super::{
    Call,
    cluster_view::{ClusterView, cluster_operations},
};
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    match request.endpoint_type {
        BROKER_ENDPOINTS => describe(call, &request),
        CONTROLLER_ENDPOINTS => failed(
            ErrorCode::MISMATCHED_ENDPOINT_TYPE,
            "This is a broker's listener, and the request is for a controller's.".into(),
        ),
        other => unsupported(other),
    }
}

/// On a controller's listener, which lists the voters.
pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if let Err(refusal) = access.require(Operation::Alter, Resource::Cluster) {
        return failed(refusal.code, refusal.message);
    }
    let quorum = match request.endpoint_type {
        CONTROLLER_ENDPOINTS => match controller.describe_quorum(io).await {
            Ok(quorum) => quorum,
            Err(refusal) => return failed(refusal.code, refusal.message),
        },
        BROKER_ENDPOINTS => {
            let message = "This is a controller's listener, and the request is for a broker's.";
            return failed(ErrorCode::MISMATCHED_ENDPOINT_TYPE, message.into());
        }
        other => return unsupported(other),
    };
    let voters = quorum.nodes.iter().map(|node| &node.member).filter(|member| member.votes);
    let voters = voters.filter_map(|voter| {
        let endpoint = voter.endpoints.first()?;
        Some(DescribeClusterBroker {
            broker_id: voter.id.node.0,
            host: endpoint.host.as_str().into(),
            port: endpoint.port.into(),
            ..Default::default()
        })
    });
    let mut response = DescribeClusterResponse {
        endpoint_type: CONTROLLER_ENDPOINTS,
        cluster_id: quorum.cluster_id.to_string().into(),
        controller_id: quorum.leader.0,
        brokers: voters.collect(),
        ..Default::default()
    };
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(access);
    }
    response
}

/// It has neither endpoint types nor their error codes.
pub(super) async fn answer_version_0(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    let mut response = answer(io, controller, access, request).await;
    if response.error_code == ErrorCode::MISMATCHED_ENDPOINT_TYPE {
        response.error_code = ErrorCode::INVALID_REQUEST;
    }
    response
}

fn unsupported(endpoint_type: i8) -> DescribeClusterResponse {
    failed(
        ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
        format!("Endpoint type {endpoint_type} is unknown."),
    )
}

fn describe(call: &Call<'_>, request: &DescribeClusterRequest) -> DescribeClusterResponse {
    let view = ClusterView::of(call);
    let listed = view.image.brokers().filter(|b| !b.fenced || request.include_fenced_brokers);
    let brokers = listed.filter_map(|broker| {
        let endpoint = broker.endpoint(call.listener)?;
        Some(DescribeClusterBroker {
            broker_id: broker.id.0,
            host: endpoint.host.as_str().into(),
            port: endpoint.port.into(),
            rack: broker.rack.as_deref().map(Str::from),
            is_fenced: broker.fenced,
        })
    });
    let mut response = DescribeClusterResponse {
        cluster_id: view.image.cluster_id().to_string().into(),
        controller_id: view.controller_id(),
        brokers: brokers.collect(),
        ..Default::default()
    };
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(call.access());
    }
    response
}

fn failed(error_code: ErrorCode, message: String) -> DescribeClusterResponse {
    DescribeClusterResponse {
        error_code,
        error_message: Some(message.into()),
        ..Default::default()
    }
}
