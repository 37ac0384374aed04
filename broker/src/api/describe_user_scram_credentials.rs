//! DescribeUserScramCredentials.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, messages::describe_user_scram_credentials::*};
use corelane_quorum::scram::{ScramHash, ScramUsers};

use super::{Call, outcome::code_and_message};
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let named = request.users.unwrap_or_default();
    if let denied @ Err(_) = call.access().require(Operation::Describe, Resource::Cluster) {
        let (error_code, error_message) = code_and_message(denied);
        let results = named.into_iter().map(|user| DescribeUserScramCredentialsResult {
            user: user.name,
            error_code,
            error_message: error_message.clone(),
            credential_infos: Vec::new(),
        });
        let results = results.collect();
        return DescribeUserScramCredentialsResponse {
            error_code,
            error_message,
            results,
            ..Default::default()
        };
    }
    let image = call.image();
    let mut is_repeated = BTreeMap::new();
    for user in &named {
        is_repeated.entry(&*user.name).and_modify(|it| *it = true).or_insert(false);
    }
    if named.is_empty() {
        let all = ScramHash::ALL.into_iter().flat_map(|hash| image.scram().all(hash));
        is_repeated.extend(all.map(|(user, _)| (user, false)));
    }
    let results = is_repeated.into_iter().map(|(user, it)| describe(image.scram(), user, it));
    DescribeUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
}

fn describe(
    users: &ScramUsers,
    user: &str,
    is_repeated: bool,
) -> DescribeUserScramCredentialsResult {
    let infos = ScramHash::ALL.into_iter().filter(|_| !is_repeated).filter_map(|hash| {
        let iterations = users.credential(hash, user)?.iterations as i32;
        Some(CredentialInfo { mechanism: hash.to_wire(), iterations })
    });
    let credential_infos: Vec<_> = infos.collect();
    let (error_code, message) = match (is_repeated, credential_infos.is_empty()) {
        (true, _) => (ErrorCode::DUPLICATE_RESOURCE, Some("The request names this user twice.")),
        (_, true) => (ErrorCode::RESOURCE_NOT_FOUND, Some("This user has no SCRAM credential.")),
        _ => (ErrorCode::NONE, None),
    };
    let (user, error_message) = (user.into(), message.map(Into::into));
    DescribeUserScramCredentialsResult { user, error_code, error_message, credential_infos }
}
