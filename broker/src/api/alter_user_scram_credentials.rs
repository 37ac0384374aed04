//! AlterUserScramCredentials. The salted password stops here: only keys made from it go on.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, Str, messages::alter_user_scram_credentials::*};
use corelane_quorum::{
    MAX_CHANGES_PER_REQUEST, Refusal,
    scram::{ScramChange, ScramHash},
};

use super::{Call, outcome::code_and_message};
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{
        Access, Operation, Resource,
        sasl::{ITERATIONS, credential_from_salted},
    },
};

/// Both go to every node, and the salt to anyone who asks.
const MAX_NAME_BYTES: usize = 1024;
const MAX_SALT_BYTES: usize = 1024;

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let count = request.deletions.len() + request.upsertions.len();
    let allowed = access.require(Operation::Alter, Resource::Cluster).and_then(|()| {
        let message = format!("One request can change at most {MAX_CHANGES_PER_REQUEST} users.");
        let excess = Refusal::new(ErrorCode::POLICY_VIOLATION, message);
        if count > MAX_CHANGES_PER_REQUEST { Err(excess) } else { Ok(()) }
    });
    let deletions = request.deletions.iter().map(|it| (&it.name, it.mechanism, None));
    let upsertions = request.upsertions.iter().map(|it| (&it.name, it.mechanism, Some(it)));
    let mut by_user = BTreeMap::<&Str, Result<ScramChange, Refusal>>::new();
    for (user, mechanism, upsertion) in deletions.chain(upsertions) {
        let outcome = match by_user.get(user) {
            None => allowed.clone().and_then(|()| change(user, mechanism, upsertion)),
            Some(Err(_)) => continue,
            Some(Ok(_)) => Err(Refusal::new(
                ErrorCode::DUPLICATE_RESOURCE,
                "One request can change only one credential of a user.",
            )),
        };
        by_user.insert(user, outcome);
    }

    let changes: Vec<_> = by_user.values().flatten().cloned().collect();
    let mut decided = match changes.is_empty() {
        true => Ok(Vec::new().into_iter()),
        false => controller.alter_scram(io, changes).await.map(Vec::into_iter),
    };
    let results = by_user.into_iter().map(|(user, change)| {
        let outcome = change.and_then(|_| match &mut decided {
            Ok(each) => each.next().expect("the controller answers for each change"),
            Err(refusal) => Err(refusal.clone()),
        });
        let (error_code, error_message) = code_and_message(outcome);
        AlterUserScramCredentialsResult { user: user.clone(), error_code, error_message }
    });
    AlterUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
}

fn change(
    user: &str,
    mechanism: i8,
    upsertion: Option<&ScramCredentialUpsertion>,
) -> Result<ScramChange, Refusal> {
    let unacceptable = |message: &str| Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message);
    if user.is_empty() || user.len() > MAX_NAME_BYTES {
        return Err(unacceptable("A user's name must have from 1 to 1024 bytes."));
    }
    let hash = ScramHash::from_wire(mechanism).ok_or_else(|| {
        let message = "The mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512.";
        Refusal::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, message)
    })?;
    let credential = upsertion.map(|new| {
        let iterations = u32::try_from(new.iterations).ok().filter(|it| ITERATIONS.contains(it));
        let iterations = iterations.ok_or("Iterations must be from 4096 to 16384.")?;
        if !(1..=MAX_SALT_BYTES).contains(&new.salt.len()) || new.salted_password.is_empty() {
            return Err("It takes a salted password, and a salt of at most 1024 bytes.");
        }
        Ok(credential_from_salted(hash, &new.salted_password, new.salt.to_vec(), iterations))
    });
    let credential = credential.transpose().map_err(unacceptable)?;
    Ok(ScramChange { user: user.to_owned(), hash, credential })
}
