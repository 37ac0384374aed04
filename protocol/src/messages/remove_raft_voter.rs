//! Removes a voter from the metadata quorum.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(REMOVE_RAFT_VOTER, 0..=0, RemoveRaftVoterRequest => RemoveRaftVoterResponse);

schema! { remove_raft_voter_request:
    struct RemoveRaftVoterRequest {
        cluster_id: Option<Str> = empty(),
        voter_id: i32,
        voter_directory_id: Uuid,
    }
}

schema! { remove_raft_voter_response:
    struct RemoveRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
