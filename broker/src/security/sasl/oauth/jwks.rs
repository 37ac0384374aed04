//! The public keys of a token issuer (RFC 7517), and signatures by them (RFC 7518).

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, general_purpose::NO_PAD},
};
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

/// Each may be tried for one token.
const MAX_KEYS: usize = 100;

#[derive(Default)]
pub(in crate::security::sasl) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The only algorithm that it may be used with.
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// With the name of the one algorithm for its curve.
    Point(&'static str, UnparsedPublicKey<Vec<u8>>),
}

/// Some issuers pad, although they should not.
pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &alphabet::URL_SAFE,
        NO_PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    LENIENT.decode(text).ok()
}

impl KeySet {
    /// Leaves out keys that are not for signatures, or of a kind that Corelane lacks.
    pub fn parse(json: &[u8]) -> Result<Self, &'static str> {
        let set: Value = serde_json::from_slice(json).map_err(|_| "it is not JSON")?;
        let keys = set["keys"].as_array().ok_or("it has no list named keys")?;
        let keys: Vec<_> = keys.iter().filter_map(Key::parse).collect();
        match keys.len() {
            0..=MAX_KEYS => Ok(Self(keys)),
            _ => Err("it has over 100 keys"),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The key decides what kind of signature it takes, so `none` and HMAC never pass.
    pub(super) fn verifies(
        &self,
        id: Option<&str>,
        algorithm: &str,
        text: &str,
        signature: &[u8],
    ) -> bool {
        let mut fitting = self.0.iter().filter(|key| {
            (id.is_none() || id == key.id.as_deref())
                && key.algorithm.as_ref().is_none_or(|only| only == algorithm)
        });
        fitting.any(|key| match &key.material {
            Material::Rsa(key) => rsa_parameters(algorithm)
                .is_some_and(|it| key.verify(it, text.as_bytes(), signature).is_ok()),
            Material::Point(only, key) => {
                *only == algorithm && key.verify(text.as_bytes(), signature).is_ok()
            }
        })
    }
}

impl Key {
    fn parse(key: &Value) -> Option<Self> {
        let text = |name: &str| key[name].as_str();
        let bytes = |name| decode(text(name)?);
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|it| *it == 0).collect());
        let uncompressed = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
        let point = |name, algorithm: &'static dyn VerificationAlgorithm, bytes| {
            Material::Point(name, UnparsedPublicKey::new(algorithm, bytes))
        };
        let material = match (text("kty")?, text("crv")) {
            ("RSA", _) => {
                Material::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? })
            }
            ("EC", Some("P-256")) => {
                point("ES256", &signature::ECDSA_P256_SHA256_FIXED, uncompressed()?)
            }
            ("EC", Some("P-384")) => {
                point("ES384", &signature::ECDSA_P384_SHA384_FIXED, uncompressed()?)
            }
            ("OKP", Some("Ed25519")) => point("EdDSA", &signature::ED25519, bytes("x")?),
            _ => return None,
        };
        let is_for_signatures = text("use").is_none_or(|purpose| purpose == "sig")
            && key["key_ops"].as_array().is_none_or(|all| all.iter().any(|it| it == "verify"));
        let [id, algorithm] = ["kid", "alg"].map(|name| text(name).map(String::from));
        is_for_signatures.then_some(Self { id, algorithm, material })
    }
}

fn rsa_parameters(algorithm: &str) -> Option<&'static signature::RsaParameters> {
    Some(match algorithm {
        "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
        "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
        "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
        "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
        "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
        "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A public key, and OpenSSL's signatures of the word `signed`.
    const RSA: &str = include_str!("rsa-signatures.json");

    #[test]
    fn an_rsa_signature_passes_under_its_own_algorithm_and_no_other() {
        let keys = KeySet::parse(RSA.as_bytes()).unwrap();
        let file: Value = serde_json::from_str(RSA).unwrap();
        let signatures = file["signatures"].as_object().unwrap();
        assert_eq!(signatures.len(), 6);
        for (algorithm, signature) in signatures {
            let signature = decode(signature.as_str().unwrap()).unwrap();
            let passing =
                signatures.keys().filter(|it| keys.verifies(None, it, "signed", &signature));
            assert!(passing.eq([algorithm]), "{algorithm}");
            assert!(!keys.verifies(None, algorithm, "forged", &signature));
        }
    }
}
