//! Sets and removes SCRAM credentials.

use bytes::Bytes;

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(ALTER_USER_SCRAM_CREDENTIALS, 0..=0, AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse);

schema! { alter_user_scram_credentials_request:
    struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion>,
        upsertions: Vec<ScramCredentialUpsertion>,
    }

    struct ScramCredentialDeletion {
        name: Str,
        mechanism: i8,
    }

    struct ScramCredentialUpsertion {
        name: Str,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Bytes,
    }
}

schema! { alter_user_scram_credentials_response:
    struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32,
        results: Vec<AlterUserScramCredentialsResult>,
    }

    struct AlterUserScramCredentialsResult {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
