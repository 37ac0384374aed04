//! The client's three turns of SCRAM.

use base64::prelude::*;
use corelane_quorum::scram::ScramHash;
use subtle::ConstantTimeEq;

use super::{ITERATIONS, client_key, credential_from_salted, escape, salt_password, sign, xor};

const HEADER: &str = "n,,";

pub(in crate::security::sasl) fn first(user: &str, nonce: &str) -> String {
    format!("{HEADER}n={},r={nonce}", escape(user))
}

/// Returns the client's last message, and the signature that the server owes for it.
pub(in crate::security::sasl) fn prove(
    hash: ScramHash,
    password: &str,
    first: &str,
    challenge: &[u8],
) -> Result<(String, Vec<u8>), &'static str> {
    const MALFORMED: &str = "the server's SCRAM challenge is malformed";
    let challenge = str::from_utf8(challenge).map_err(|_| MALFORMED)?;
    let mut fields = challenge.split(',');
    let mut field = |key| fields.next().and_then(|it| it.strip_prefix(key)).ok_or(MALFORMED);
    let nonce = field("r=")?;
    let salt = BASE64_STANDARD.decode(field("s=")?).map_err(|_| MALFORMED)?;
    let iterations = field("i=")?.parse().ok().filter(|count| ITERATIONS.contains(count));
    let iterations = iterations.ok_or("the server asks for too few or too many iterations")?;
    let (_, own_nonce) = first.rsplit_once(",r=").expect("the first message ends with its nonce");
    if nonce.strip_prefix(own_nonce).is_none_or(str::is_empty) {
        return Err("the server's nonce is not this login's");
    }

    let salted = salt_password(hash, password, &salt, iterations);
    let credential = credential_from_salted(hash, &salted, salt, iterations);
    let proven = format!("c={},r={nonce}", BASE64_STANDARD.encode(HEADER));
    let transcript = format!("{},{challenge},{proven}", &first[HEADER.len()..]);
    let proof = xor(&client_key(hash, &salted), &sign(hash, &credential.stored_key, &transcript));
    let last = format!("{proven},p={}", BASE64_STANDARD.encode(proof));
    Ok((last, sign(hash, &credential.server_key, &transcript)))
}

pub(in crate::security::sasl) fn check_signature(
    expected: &[u8],
    reply: &[u8],
) -> Result<(), &'static str> {
    let field = reply.split(|byte| *byte == b',').next().and_then(|it| it.strip_prefix(b"v="));
    match field.and_then(|field| BASE64_STANDARD.decode(field).ok()) {
        Some(signature) if signature.ct_eq(expected).into() => Ok(()),
        _ => Err("the server cannot prove that it knows this user"),
    }
}
