//! DescribeCluster.

use corelane_protocol::{ErrorCode, Str, messages::describe_cluster::*};

use super::{
    Call,
    cluster_view::{CLUSTER_OPERATIONS, ClusterView},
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
        other => failed(
            ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
            format!("Endpoint type {other} is unknown."),
        ),
    }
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
        response.cluster_authorized_operations = CLUSTER_OPERATIONS;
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
