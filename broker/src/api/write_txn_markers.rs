//! WriteTxnMarkers: from coordinators, and from operators who abort a hanging transaction.

use corelane_protocol::messages::write_txn_markers::{
    WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};

use super::Call;
use crate::txn;

pub(super) async fn handle(
    call: &Call<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut markers = Vec::new();
    for marker in request.markers {
        markers.push(txn::write_markers(call.shard, marker).await);
    }
    WriteTxnMarkersResponse { markers }
}
