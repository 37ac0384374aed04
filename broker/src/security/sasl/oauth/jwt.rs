//! Checks a signed token (RFC 7519).

use serde_json::Value;

use super::jwks::{KeySet, decode};
use crate::security::sasl::Failure;

pub(in crate::security::sasl) struct Expected {
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
    pub subject_claim: String,
    pub clock_skew_ms: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::security::sasl) struct Token {
    pub user: String,
    pub expires_ms: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::security::sasl) enum Rejection {
    /// None of the keys has signed it, but a newer one may have.
    Signature,
    Other(Failure),
}

impl Expected {
    pub fn check(&self, token: &str, keys: &KeySet, now_ms: i64) -> Result<Token, Rejection> {
        const MALFORMED: Rejection = Rejection::Other(Failure::because("the token is malformed"));
        let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
        // `crit` lists extensions that must be understood, and none is.
        let header = json(header).filter(|header| header.get("crit").is_none()).ok_or(MALFORMED)?;
        let (algorithm, signature) =
            header["alg"].as_str().zip(decode(signature)).ok_or(MALFORMED)?;
        if !keys.verifies(header["kid"].as_str(), algorithm, signed, &signature) {
            return Err(Rejection::Signature);
        }
        self.check_claims(&json(claims).ok_or(MALFORMED)?, now_ms).map_err(Rejection::Other)
    }

    fn check_claims(&self, claims: &Value, now_ms: i64) -> Result<Token, Failure> {
        let user = claims[&self.subject_claim].as_str().map(str::trim).filter(|it| !it.is_empty());
        let user = user.ok_or(Failure::because("the token names no subject"))?;
        let (Some(expires_ms), Some(_)) = (time_ms(&claims["exp"]), time_ms(&claims["iat"])) else {
            return Err(Failure::of(user, "the token lacks exp or iat"));
        };
        let has_begun = |start| time_ms(start).is_some_and(|it| it <= now_ms + self.clock_skew_ms);
        let is_ours = |audience: &Value| self.audiences.iter().any(|ours| audience == ours);
        let is_for_us = match claims.get("aud") {
            None => self.audiences.is_empty(),
            Some(Value::Array(audiences)) => audiences.iter().any(is_ours),
            Some(audience) => is_ours(audience),
        };
        let cause = if expires_ms <= now_ms - self.clock_skew_ms {
            "the token has expired"
        } else if !claims.get("nbf").is_none_or(has_begun) {
            "the token is not valid yet"
        } else if self.issuer.as_ref().is_some_and(|issuer| claims["iss"] != *issuer) {
            "the token's issuer is not sasl.oauthbearer.expected.issuer"
        } else if !is_for_us {
            "the token's audience is not in sasl.oauthbearer.expected.audience"
        } else {
            return Ok(Token { user: user.to_owned(), expires_ms });
        };
        Err(Failure::of(user, cause))
    }
}

/// When a token says that it expires. Nothing is verified.
pub(super) fn claimed_expiry_ms(token: &str) -> Option<i64> {
    time_ms(&json(token.split('.').nth(1)?)?["exp"])
}

fn json(part: &str) -> Option<Value> {
    serde_json::from_slice(&decode(part)?).ok()
}

fn time_ms(seconds: &Value) -> Option<i64> {
    seconds.as_f64().map(|seconds| (seconds * 1000.0) as i64)
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use ring::signature::{Ed25519KeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    const NOW_MS: i64 = 1_000_000;

    fn pair(seed: u8) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
    }

    fn with(mut object: Value, changes: &Value) -> Value {
        let fields = object.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        object
    }

    /// A good key, header and claims, but for the changes.
    fn check(seed: u8, key: &Value, header: &Value, claims: &Value) -> Result<Token, Rejection> {
        let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
        let x = encode(pair(1).public_key().as_ref());
        let key = with(json!({"kty": "OKP", "crv": "Ed25519", "kid": "1", "x": x}), key);
        let keys = json!({"keys": [{"kty": "oct", "kid": "1", "k": x}, key]}).to_string();
        let good = json!({"sub": "ann", "iss": "idp", "aud": "kafka", "iat": 900, "exp": 1100});
        let parts = [with(json!({"alg": "EdDSA", "kid": "1"}), header), with(good, claims)];
        let signed = parts.map(|part| encode(part.to_string().as_bytes())).join(".");
        let token = format!("{signed}.{}", encode(pair(seed).sign(signed.as_bytes()).as_ref()));
        let expected = Expected {
            issuer: Some("idp".into()),
            audiences: vec!["other".into(), "kafka".into()],
            subject_claim: "sub".into(),
            clock_skew_ms: 30_000,
        };
        expected.check(&token, &KeySet::parse(keys.as_bytes()).unwrap(), NOW_MS)
    }

    #[test]
    fn only_a_fitting_key_and_algorithm_verify() {
        let same = &json!({});
        let token = Token { user: "ann".into(), expires_ms: 1_100_000 };
        assert_eq!(check(1, same, same, same), Ok(token));
        assert!(check(1, same, &json!({"kid": null}), same).is_ok());

        assert_eq!(check(2, same, same, same), Err(Rejection::Signature));
        for header in [json!({"alg": "none"}), json!({"alg": "HS256"}), json!({"kid": "2"})] {
            assert_eq!(check(1, same, &header, same), Err(Rejection::Signature), "{header}");
        }
        for key in [json!({"use": "enc"}), json!({"alg": "RS256"}), json!({"key_ops": ["sign"]})] {
            assert_eq!(check(1, &key, same, same), Err(Rejection::Signature), "{key}");
        }
        assert!(check(1, same, &json!({"crit": ["b64"]}), same).is_err());
    }

    #[test]
    fn each_claim_is_held_to_its_rule() {
        for (claims, problem) in [
            (json!({"exp": 971, "nbf": 1030, "aud": ["x", "kafka"]}), None),
            (json!({"exp": 1e300}), None),
            (json!({"exp": 970}), Some("expired")),
            (json!({"exp": -1e300}), Some("expired")),
            (json!({"exp": null}), Some("lacks")),
            (json!({"exp": "1100"}), Some("lacks")),
            (json!({"iat": null}), Some("lacks")),
            (json!({"nbf": 1031}), Some("not valid yet")),
            (json!({"nbf": "now"}), Some("not valid yet")),
            (json!({"iss": "idp2"}), Some("issuer")),
            (json!({"iss": null}), Some("issuer")),
            (json!({"aud": ["x"]}), Some("audience")),
            (json!({"aud": null}), Some("audience")),
            (json!({"sub": " "}), Some("subject")),
            (json!({"sub": 7}), Some("subject")),
        ] {
            match (check(1, &json!({}), &json!({}), &claims), problem) {
                (Ok(_), None) => {}
                (Err(Rejection::Other(failure)), Some(it)) if failure.cause.contains(it) => {}
                (outcome, _) => panic!("{claims}: {outcome:?}"),
            }
        }
    }
}
