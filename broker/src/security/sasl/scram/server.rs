//! The server's two turns of SCRAM.

use base64::prelude::*;
use corelane_quorum::scram::{ScramCredential, ScramHash, ScramUsers};
use subtle::ConstantTimeEq;

use super::{ITERATIONS, key_bytes, printable, sign, split_header, stored_key, unescape, xor};
use crate::security::sasl::{Failure, check_acts_as};

/// What the server remembers between its turns.
pub(in crate::security::sasl) struct Challenge {
    hash: ScramHash,
    user: String,
    exists: bool,
    credential: ScramCredential,
    /// The client's header in base64, which it has to repeat.
    binding: String,
    client_nonce: String,
    nonce: String,
    /// The first message of each side, which the proofs cover.
    transcript: String,
}

impl Challenge {
    /// Answers the client's first message. A user that does not exist fails only at the end.
    pub fn new(
        hash: ScramHash,
        message: &[u8],
        users: &ScramUsers,
        server_nonce: &str,
    ) -> Result<(Self, String), Failure> {
        let message = str::from_utf8(message).map_err(|_| Failure::MALFORMED)?;
        let (acts_as, bare) = split_header(message).ok_or(Failure::MALFORMED)?;
        let mut fields = bare.split(',');
        let mut field = |key| fields.next()?.strip_prefix(key).filter(|it: &&str| !it.is_empty());
        let user = field("n=").and_then(unescape).ok_or(Failure::MALFORMED)?;
        let client_nonce = field("r=").ok_or(Failure::MALFORMED)?;
        if fields.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(Failure::because("Corelane has no delegation tokens"));
        }
        check_acts_as(&user, &acts_as)?;

        let (known, decoy) = (users.credential(hash, &user), decoy(hash, &user, users));
        let credential = known.unwrap_or(&decoy).clone();
        let nonce = format!("{client_nonce}{server_nonce}");
        let salt = BASE64_STANDARD.encode(&credential.salt);
        let reply = format!("r={nonce},s={salt},i={}", credential.iterations);
        let challenge = Self {
            hash,
            user,
            exists: known.is_some(),
            credential,
            binding: BASE64_STANDARD.encode(&message[..message.len() - bare.len()]),
            client_nonce: client_nonce.to_owned(),
            nonce,
            transcript: format!("{bare},{reply}"),
        };
        Ok((challenge, reply))
    }

    /// Checks the client's last message. Returns the user's name and the server's own proof.
    pub fn verify(&self, message: &[u8]) -> Result<(String, String), Failure> {
        let Self { hash, user, credential, .. } = self;
        let malformed = || Failure::of(user, Failure::MALFORMED.cause);
        let message = str::from_utf8(message).map_err(|_| malformed())?;
        let (proven, proof) = message.rsplit_once(",p=").ok_or_else(malformed)?;
        let proof = BASE64_STANDARD.decode(proof).ok().filter(|it| it.len() == key_bytes(*hash));
        let proof = proof.ok_or_else(malformed)?;
        let mut fields = proven.split(',');
        let mut field = |key| fields.next()?.strip_prefix(key);
        if field("c=") != Some(&self.binding) {
            return Err(malformed());
        }
        let nonce = field("r=").ok_or_else(malformed)?;
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        if nonce != self.nonce && nonce.strip_prefix(&self.client_nonce) != Some(&self.nonce) {
            return Err(Failure::of(user, "the nonce is not this login's"));
        }
        let transcript = format!("{},{proven}", self.transcript);
        let client_key = xor(&proof, &sign(*hash, &credential.stored_key, &transcript));
        let is_proven: bool = stored_key(*hash, &client_key).ct_eq(&credential.stored_key).into();
        match (self.exists, is_proven) {
            (false, _) => Err(Failure::of(user, "there is no such user")),
            (_, false) => Err(Failure::of(user, "the password is wrong")),
            _ => {
                let signature = sign(*hash, &credential.server_key, &transcript);
                Ok((user.clone(), format!("v={}", BASE64_STANDARD.encode(signature))))
            }
        }
    }
}

fn decoy(hash: ScramHash, user: &str, users: &ScramUsers) -> ScramCredential {
    let seed = sign(hash, &users.decoy_key().0.0, user);
    let salt = printable(*seed.first_chunk().expect("a signature has at least 32 bytes"));
    ScramCredential {
        iterations: users.all(hash).next().map_or(*ITERATIONS.start(), |(_, it)| it.iterations),
        salt: salt.into_bytes(),
        stored_key: vec![0; key_bytes(hash)],
        server_key: vec![0; key_bytes(hash)],
    }
}
