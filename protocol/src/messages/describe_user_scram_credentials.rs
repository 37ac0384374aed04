//! The users that have SCRAM credentials.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(DESCRIBE_USER_SCRAM_CREDENTIALS, 0..=0, DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse);

schema! { describe_user_scram_credentials_request:
    struct DescribeUserScramCredentialsRequest {
        users: Option<Vec<UserName>> = empty(),
    }

    struct UserName {
        name: Str,
    }
}

schema! { describe_user_scram_credentials_response:
    struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        results: Vec<DescribeUserScramCredentialsResult>,
    }

    struct DescribeUserScramCredentialsResult {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        credential_infos: Vec<CredentialInfo>,
    }

    struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }
}
