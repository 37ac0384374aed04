//! WriteTxnMarkers: from coordinators, and from operators who abort a hanging transaction.

use corelane_protocol::{ErrorCode, messages::write_txn_markers::*};

use super::Call;
use crate::{
    security::{Operation, Resource},
    txn,
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    if !call.access().may_quietly(Operation::Alter, Resource::Cluster)
        && !call.may(Operation::ClusterAction, Resource::Cluster)
    {
        return WriteTxnMarkersResponse {
            markers: request.markers.into_iter().map(deny).collect(),
        };
    }
    let mut markers = Vec::new();
    for marker in request.markers {
        markers.push(txn::write_markers(call.shard, marker).await);
    }
    WriteTxnMarkersResponse { markers }
}

fn deny(marker: WritableTxnMarker) -> WritableTxnMarkerResult {
    let error_code = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
    let denied = |partition_index| WritableTxnMarkerPartitionResult { partition_index, error_code };
    let topics = marker.topics.into_iter().map(|topic| WritableTxnMarkerTopicResult {
        name: topic.name,
        partitions: topic.partition_indexes.into_iter().map(denied).collect(),
    });
    WritableTxnMarkerResult { producer_id: marker.producer_id, topics: topics.collect() }
}
