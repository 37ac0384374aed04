//! SASL as clients do it, with none of the broker's code.

use std::io;
use std::num::NonZeroU32;

use base64::prelude::*;
use kafka_protocol::messages::*;
use ring::{digest, hmac, pbkdf2};

use super::*;

/// Whom the nodes and the harness log in as.
pub const ADMIN: &str = "admin";
pub const SCRAM_256: &str = "SCRAM-SHA-256";
pub const SCRAM_512: &str = "SCRAM-SHA-512";

pub fn password_of(user: &str) -> String {
    format!("{user}-hunter2")
}

/// A value for `sasl.jaas.config`.
pub fn jaas(mechanism: &str, options: &str) -> String {
    let module = match mechanism {
        "PLAIN" => "plain.PlainLoginModule",
        "OAUTHBEARER" => "oauthbearer.OAuthBearerLoginModule",
        _ => "scram.ScramLoginModule",
    };
    format!("org.apache.kafka.common.security.{module} required {options};")
}

pub fn jaas_user(user: &str) -> String {
    format!("username=\"{user}\" password=\"{}\"", password_of(user))
}

pub fn plain_message(user: &str, password: &str) -> String {
    format!("\0{user}\0{password}")
}

pub fn sasl_handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

pub fn sasl_message(message: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(message.as_bytes().to_vec().into())
}

impl Node {
    /// The broker's listener takes PLAIN, from these users and from [`ADMIN`], whom
    /// [`Node::client`] logs in as. For SASL_SSL, call [`Node::with_tls`] first.
    pub fn with_sasl(&mut self, users: &[&str]) -> &mut Self {
        let known = users.iter().chain([&ADMIN]);
        let known = known.map(|user| format!(" \"user_{user}\"=\"{}\"", password_of(user)));
        let options = jaas_user(ADMIN) + &known.collect::<String>();
        self.logs_in = true;
        let controller = if self.tls.is_some() { "SSL" } else { "PLAINTEXT" };
        let map = format!("PLAINTEXT:{},CONTROLLER:{controller}", self.sasl_protocol());
        self.set("listener.security.protocol.map", map)
            .set("sasl.enabled.mechanisms", "PLAIN")
            .set("sasl.mechanism.inter.broker.protocol", "PLAIN")
            .set("listener.name.plaintext.plain.sasl.jaas.config", jaas("PLAIN", &options))
    }

    pub fn sasl_protocol(&self) -> &'static str {
        if self.tls.is_some() { "SASL_SSL" } else { "SASL_PLAINTEXT" }
    }

    /// A connection that has not logged in.
    pub fn stranger(&self) -> Client {
        self.connect(self.address()).unwrap()
    }

    #[track_caller]
    pub fn client_as(&self, user: &str) -> Client {
        let mut client = self.stranger();
        client.log_in(user);
        client
    }
}

impl Client {
    /// With PLAIN. Returns the session's lifetime in milliseconds.
    #[track_caller]
    pub fn log_in(&mut self, user: &str) -> i64 {
        let reply = self.try_log_in("PLAIN", &plain_message(user, &password_of(user))).unwrap();
        assert_eq!(reply.error_code, NONE, "{:?}", reply.error_message);
        reply.session_lifetime_ms
    }

    /// Shakes hands, and sends the mechanism's first message.
    pub fn try_log_in(
        &mut self,
        mechanism: &str,
        first: &str,
    ) -> io::Result<SaslAuthenticateResponse> {
        assert_eq!(self.try_call(1, &sasl_handshake(mechanism))?.error_code, NONE);
        self.try_call(2, &sasl_message(first))
    }

    /// Returns the last reply, having checked the server's proof if it is a success.
    #[track_caller]
    pub fn scram(
        &mut self,
        mechanism: &str,
        user: &str,
        password: &str,
    ) -> SaslAuthenticateResponse {
        self.scram_with_nonce(mechanism, user, password, str::to_owned)
    }

    /// `repeat` makes the last message's nonce from the server's.
    #[track_caller]
    pub fn scram_with_nonce(
        &mut self,
        mechanism: &str,
        user: &str,
        password: &str,
        repeat: impl Fn(&str) -> String,
    ) -> SaslAuthenticateResponse {
        let first = format!("n={user},r={SCRAM_NONCE}");
        let challenge = self.try_log_in(mechanism, &format!("n,,{first}")).unwrap();
        assert_eq!(challenge.error_code, NONE, "{:?}", challenge.error_message);
        let challenge = str::from_utf8(&challenge.auth_bytes).unwrap();
        let fields: Vec<_> = challenge.split(',').map(|field| &field[2..]).collect();
        let salt = BASE64_STANDARD.decode(fields[1]).unwrap();
        let salted = salted_password(mechanism, password, &salt, fields[2].parse().unwrap());

        let (algorithm, _) = scram_algorithms(mechanism);
        let sign = |key: &[u8], text: &str| {
            hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()).as_ref().to_vec()
        };
        let last = format!("c=biws,r={}", repeat(fields[0]));
        let all = format!("{first},{challenge},{last}");
        let key = sign(&salted, "Client Key");
        let mask = sign(digest::digest(algorithm.digest_algorithm(), &key).as_ref(), &all);
        let proof: Vec<_> = key.iter().zip(mask).map(|(key, mask)| key ^ mask).collect();
        let reply =
            self.call(2, &sasl_message(&format!("{last},p={}", BASE64_STANDARD.encode(proof))));
        if reply.error_code == NONE {
            let signature = BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &all));
            assert_eq!(reply.auth_bytes, format!("v={signature}"));
        }
        reply
    }
}

pub const SCRAM_NONCE: &str = "fyko+d2lbbFgONRv9qkxdawL";

pub fn salted_password(mechanism: &str, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
    let (hmac, pbkdf2) = scram_algorithms(mechanism);
    let mut salted = vec![0; hmac.digest_algorithm().output_len()];
    let iterations = NonZeroU32::new(iterations).unwrap();
    pbkdf2::derive(pbkdf2, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

fn scram_algorithms(mechanism: &str) -> (hmac::Algorithm, pbkdf2::Algorithm) {
    match mechanism {
        SCRAM_256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        _ => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
    }
}
