//! A token issuer: its keys, its tokens, and a web server for both.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use base64::prelude::*;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::harness::*;

pub struct Key {
    id: &'static str,
    pair: EcdsaKeyPair,
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn claims(user: &str, lifetime_ms: i64) -> Value {
    let (now, expiry) = (now_ms() / 1000, (now_ms() + lifetime_ms) / 1000);
    json!({"sub": user, "iss": "issuer", "aud": "kafka", "iat": now, "exp": expiry})
}

pub fn bearer_message(token: &str) -> String {
    format!("n,,\x01auth=Bearer {token}\x01trace=1\x01\x01")
}

impl Key {
    pub fn new(id: &'static str) -> Self {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        Self { id, pair: EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap() }
    }

    /// A key set with this key alone.
    pub fn published(&self) -> String {
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        let key =
            json!({"kty": "EC", "crv": "P-256", "kid": self.id, "x": encode(x), "y": encode(y)});
        json!({"keys": [key]}).to_string()
    }

    /// Replaces the node's file of keys in one step, and returns its address.
    pub fn publish_to(&self, node: &Node) -> String {
        let [draft, file]: [PathBuf; 2] = ["keys.new", "keys.json"].map(|it| node.dir().join(it));
        fs::write(&draft, self.published()).unwrap();
        fs::rename(draft, &file).unwrap();
        format!("file://{}", file.display())
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = json!({"alg": "ES256", "kid": self.id});
        let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let signature = self.pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", encode(signature))
    }

    pub fn token(&self, user: &str) -> String {
        self.sign(&claims(user, HOUR_MS))
    }
}

impl Node {
    /// Takes the tokens of [`claims`], if one of the keys at this address has signed them.
    pub fn trust_issuer(&mut self, keys_url: &str) -> &mut Self {
        let handler =
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler";
        self.set("sasl.server.callback.handler.class", handler)
            .set("sasl.oauthbearer.jwks.endpoint.url", keys_url)
            .set("sasl.oauthbearer.expected.issuer", "issuer")
            .set("sasl.oauthbearer.expected.audience", "other, kafka")
    }
}

pub struct State {
    /// Without one, the server fails every request.
    pub key: Option<Key>,
    pub token_lifetime_ms: i64,
    pub key_requests: usize,
    pub tokens_issued: usize,
}

/// Serves `/keys`, and `/token` for any client id with that user's password as its secret.
pub struct Issuer {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Issuer {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    pub fn over_tls(identity: &Identity) -> Self {
        #[expect(deprecated, reason = "the node has no post-quantum key exchange either")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = PrivatePkcs8KeyDer::from(identity.key.serialize_der());
        Self::start_with(Some(
            config.with_single_cert(vec![identity.der()], key.into()).unwrap().into(),
        ))
    }

    fn start_with(tls: Option<Arc<ServerConfig>>) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let key = Some(Key::new("first"));
        let state = State { key, token_lifetime_ms: HOUR_MS, key_requests: 0, tokens_issued: 0 };
        let state = Arc::new(Mutex::new(state));
        let served = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (served, tls) = (served.clone(), tls.clone());
                thread::spawn(move || match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, stream), &served),
                    None => serve(stream, &served),
                });
            }
        });
        Self { url, state }
    }

    pub fn with<T>(&self, f: impl FnOnce(&mut State) -> T) -> T {
        f(&mut self.state.lock().unwrap())
    }

    pub fn token(&self, user: &str) -> String {
        self.with(|state| state.key.as_ref().unwrap().token(user))
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let header = |name: &str| {
        let mut fields = head.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    let mut form = vec![0; header("content-length").map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut form).ok()?;
    let basic = header("authorization").and_then(|it| it.strip_prefix("Basic "));
    let basic = basic.map(|it| String::from_utf8(BASE64_STANDARD.decode(it).unwrap()).unwrap());
    let client = basic.as_ref().and_then(|it| it.split_once(':'));
    let client = client.filter(|(id, secret)| password_of(id) == *secret);

    let state = &mut *state.lock().unwrap();
    let wants_keys = head.first()?.starts_with("GET /keys ");
    state.key_requests += usize::from(wants_keys);
    let (status, body) = match (&state.key, client) {
        (None, _) => ("503 Away", String::new()),
        (Some(key), _) if wants_keys => ("200 OK", key.published()),
        (Some(key), Some((id, _))) if form.starts_with(b"grant_type=client_credentials") => {
            state.tokens_issued += 1;
            let token = key.sign(&claims(id, state.token_lifetime_ms));
            ("200 OK", json!({"access_token": token, "token_type": "Bearer"}).to_string())
        }
        _ => ("401 Unauthorized", String::new()),
    };
    let length = body.len();
    let reply =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.get_mut().write_all(reply.as_bytes()).ok()?;
    stream.get_mut().flush().ok()
}
