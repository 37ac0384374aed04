//! Adds a voter to the metadata quorum.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(ADD_RAFT_VOTER, 0..=0, AddRaftVoterRequest => AddRaftVoterResponse);

schema! { add_raft_voter_request:
    struct AddRaftVoterRequest {
        cluster_id: Option<Str> = empty(),
        timeout_ms: i32,
        voter_id: i32,
        voter_directory_id: Uuid,
        listeners: Vec<Listener>,
    }

    struct Listener {
        name: Str,
        host: Str,
        port: u16,
    }
}

schema! { add_raft_voter_response:
    struct AddRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
