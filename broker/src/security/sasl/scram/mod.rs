//! SCRAM (RFC 5802 and 7677): each side proves that it knows the password, which is never sent.

pub(super) mod client;
mod first_user;
pub(super) mod server;

use std::{num::NonZeroU32, ops::RangeInclusive};

use corelane_quorum::scram::{ScramCredential, ScramHash};
use ring::{digest, hmac, pbkdf2};

pub(crate) use self::first_user::parse_first_user;

/// What Kafka accepts for a credential.
pub(crate) const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

fn algorithm(hash: ScramHash) -> hmac::Algorithm {
    match hash {
        ScramHash::Sha256 => hmac::HMAC_SHA256,
        ScramHash::Sha512 => hmac::HMAC_SHA512,
    }
}

fn key_bytes(hash: ScramHash) -> usize {
    algorithm(hash).digest_algorithm().output_len()
}

fn sign(hash: ScramHash, key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithm(hash), key), text.as_bytes()).as_ref().to_vec()
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

/// Takes milliseconds. As in Kafka, the password is not normalized.
fn salt_password(hash: ScramHash, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
    let algorithm = match hash {
        ScramHash::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
        ScramHash::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
    };
    let iterations = NonZeroU32::new(iterations).expect("callers hold it to ITERATIONS");
    let mut salted = vec![0; key_bytes(hash)];
    pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

fn client_key(hash: ScramHash, salted_password: &[u8]) -> Vec<u8> {
    sign(hash, salted_password, "Client Key")
}

fn stored_key(hash: ScramHash, client_key: &[u8]) -> Vec<u8> {
    digest::digest(algorithm(hash).digest_algorithm(), client_key).as_ref().to_vec()
}

pub(crate) fn credential_from_salted(
    hash: ScramHash,
    salted_password: &[u8],
    salt: Vec<u8>,
    iterations: u32,
) -> ScramCredential {
    ScramCredential {
        iterations,
        salt,
        stored_key: stored_key(hash, &client_key(hash, salted_password)),
        server_key: sign(hash, salted_password, "Server Key"),
    }
}

/// Base 36, which is how the nonces and salts of Kafka's tools look.
pub(super) fn printable(random: [u8; 16]) -> String {
    let number = u128::from_be_bytes(random);
    let digit = |place| char::from_digit((number / 36_u128.pow(place) % 36) as u32, 36);
    (0..25).filter_map(digit).collect()
}

fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(super) fn unescape(name: &str) -> Option<String> {
    let mut parts = name.split('=');
    let mut plain = parts.next()?.to_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        plain.push([("3D", '='), ("2C", ',')].into_iter().find(|(known, _)| *known == code)?.1);
        plain.push_str(rest);
    }
    Some(plain)
}

/// Splits `n,a=NAME,REST` into the name, which may be empty, and the rest. `y` says that the client
/// could bind to the TLS channel and sees that we cannot.
pub(super) fn split_header(message: &str) -> Option<(String, &str)> {
    let rest = message.strip_prefix("n,").or_else(|| message.strip_prefix("y,"))?;
    match rest.split_once(',')? {
        ("", rest) => Some((String::new(), rest)),
        (acts_as, rest) => Some((unescape(acts_as.strip_prefix("a=")?)?, rest)),
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use corelane_quorum::scram::{DecoyKey, ScramChange, ScramReset, ScramUsers};

    use super::{server::Challenge, *};

    // The example of RFC 7677.
    const HASH: ScramHash = ScramHash::Sha256;
    const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    const PROOF: &str = ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SIGNATURE: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    fn users(user: &str, decoy: u8) -> ScramUsers {
        let salt = BASE64_STANDARD.decode(SALT).unwrap();
        let salted = salt_password(HASH, "pencil", &salt, 4096);
        let credential = Some(credential_from_salted(HASH, &salted, salt, 4096));
        let credentials = vec![ScramChange { user: user.into(), hash: HASH, credential }];
        let decoy_key = DecoyKey(corelane_protocol::Uuid([decoy; 16]));
        ScramReset { credentials, decoy_key, is_provisional: false }.into()
    }

    fn challenge(users: &ScramUsers, user: &str) -> (Challenge, String, String) {
        let first = client::first(user, CLIENT_NONCE);
        let (challenge, reply) =
            Challenge::new(HASH, first.as_bytes(), users, SERVER_NONCE).unwrap();
        (challenge, first, reply)
    }

    #[test]
    fn both_sides_say_what_the_standard_says() {
        let (challenge, first, reply) = challenge(&users("user", 1), "user");
        let (last, expected) = client::prove(HASH, "pencil", &first, reply.as_bytes()).unwrap();

        assert_eq!(last, format!("c=biws,r={CLIENT_NONCE}{SERVER_NONCE}{PROOF}"));
        assert_eq!(challenge.verify(last.as_bytes()), Ok(("user".into(), SIGNATURE.into())));
        assert_eq!(client::check_signature(&expected, SIGNATURE.as_bytes()), Ok(()));
        assert!(
            client::check_signature(&expected, SIGNATURE.replace('6', "7").as_bytes()).is_err()
        );
    }

    #[test]
    fn names_may_hold_the_separators() {
        let (challenge, first, reply) = challenge(&users("a=2C,b", 1), "a=2C,b");
        let (last, _) = client::prove(HASH, "pencil", &first, reply.as_bytes()).unwrap();

        assert_eq!(challenge.verify(last.as_bytes()).unwrap().0, "a=2C,b");
        assert_eq!([unescape("a="), unescape("a=2c"), unescape("=€")], [None, None, None]);
    }

    #[test]
    fn an_unknown_user_gets_a_steady_salt_that_only_the_cluster_can_predict() {
        let reply = |user, decoy| challenge(&users("user", decoy), user).2;

        assert_eq!(reply("nobody", 1), reply("nobody", 1));
        assert_ne!(reply("nobody", 1), reply("noone", 1));
        assert_ne!(reply("nobody", 1), reply("nobody", 2));
    }

    #[test]
    fn a_client_refuses_a_foreign_nonce_and_too_few_or_many_iterations() {
        let first = client::first("user", CLIENT_NONCE);
        let longer = format!("{CLIENT_NONCE}x");
        for (nonce, count) in [("x", 4096), (CLIENT_NONCE, 4096), (&longer, 0), (&longer, 1 << 30)]
        {
            let reply = format!("r={nonce},s={SALT},i={count}");
            assert!(client::prove(HASH, "pencil", &first, reply.as_bytes()).is_err(), "{reply}");
        }
    }
}
