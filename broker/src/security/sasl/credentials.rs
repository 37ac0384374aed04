//! What a client or a node logs in with, read from Kafka's client properties.

use std::{fmt, ops::RangeInclusive, str::FromStr, sync::Arc, time::Duration};

use super::{
    Mechanism, SettingError, jaas,
    oauth::{Endpoint, Grant, Timeouts, TokenSource},
};
use crate::config::Secret;

/// Kafka's own classes, whose work Corelane does.
pub(crate) const LOGIN_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
];
pub(crate) const TOKEN_RETRIEVERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
];
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";

type Properties<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
pub(crate) struct Credentials {
    pub(super) mechanism: Mechanism,
    /// Empty with a token, which names the user itself.
    pub(super) user: String,
    pub(super) proof: Proof,
    pub(super) extensions: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) enum Proof {
    Password(Secret),
    Token(Arc<TokenSource>),
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("mechanism", &self.mechanism).finish_non_exhaustive()
    }
}

impl Credentials {
    /// Reads `sasl.mechanism`, and the keys that go with it.
    pub(crate) fn from_properties(get: Properties<'_>) -> Result<Self, SettingError> {
        const KEY: &str = "sasl.mechanism";
        let name = get(KEY).unwrap_or_else(|| "GSSAPI".to_owned());
        Self::for_mechanism(Mechanism::from_setting(KEY, name.trim())?, get)
    }

    pub(crate) fn for_mechanism(
        mechanism: Mechanism,
        get: Properties<'_>,
    ) -> Result<Self, SettingError> {
        let get = &|key: &str| get(key).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        for (key, known) in [
            ("sasl.login.callback.handler.class", LOGIN_HANDLERS),
            ("sasl.oauthbearer.jwt.retriever.class", TOKEN_RETRIEVERS),
        ] {
            if get(key).is_some_and(|class| !known.contains(&class.as_str())) {
                return Err(SettingError::new(key, format!("it can only be {}", known.join(", "))));
            }
        }
        let options = jaas::Options::parse(get(jaas::KEY).as_deref())?;
        if options.get("tokenauth").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return Err(SettingError::new(jaas::KEY, "Corelane has no delegation tokens"));
        }
        let (user, proof) = match (mechanism, options.get("username"), options.get("password")) {
            (Mechanism::OauthBearer, ..) => ("", Proof::Token(token_source(get, &options)?)),
            (_, Some(user), Some(password)) => (user, Proof::Password(Secret::new(password))),
            _ => {
                let module = jaas::module_of(mechanism);
                let problem = format!(
                    "say who logs in with {mechanism}: {module} required username=\"...\" \
                     password=\"...\";"
                );
                return Err(SettingError::new(jaas::KEY, problem));
            }
        };
        let extensions = options.with_prefix("extension_");
        let extensions = extensions.map(|(key, value)| (key.to_owned(), value.to_owned()));
        Ok(Self { mechanism, user: user.to_owned(), proof, extensions: extensions.collect() })
    }
}

fn token_source(
    get: Properties<'_>,
    options: &jaas::Options,
) -> Result<Arc<TokenSource>, SettingError> {
    let missing = |key| SettingError::new(key, "it is needed to log in with OAUTHBEARER");
    let timeout = |key| number(get, key, 10_000, 1..=i32::MAX as u64).map(Duration::from_millis);
    let timeouts = Timeouts {
        connect: timeout("sasl.login.connect.timeout.ms")?,
        read: timeout("sasl.login.read.timeout.ms")?,
    };
    let url = get(TOKEN_URL).ok_or_else(|| missing(TOKEN_URL))?;
    let endpoint = Endpoint::parse(TOKEN_URL, &url, options, timeouts)?;
    let either = |key, option| get(key).or_else(|| options.get(option).map(String::from));
    let grant = match endpoint.is_file() {
        true => None,
        false => Some(Grant::new(
            &either(CLIENT_ID, "clientId").ok_or_else(|| missing(CLIENT_ID))?,
            &either(CLIENT_SECRET, "clientSecret").ok_or_else(|| missing(CLIENT_SECRET))?,
            either("sasl.oauthbearer.scope", "scope").as_deref(),
            get("sasl.oauthbearer.header.urlencode")
                .is_some_and(|it| it.eq_ignore_ascii_case("true")),
        )),
    };
    let refresh_factor = number(get, "sasl.login.refresh.window.factor", 0.8, 0.5..=1.0)?;
    Ok(TokenSource::new(endpoint, grant, refresh_factor))
}

fn number<T: FromStr + PartialOrd + fmt::Display>(
    get: Properties<'_>,
    key: &'static str,
    default: T,
    allowed: RangeInclusive<T>,
) -> Result<T, SettingError> {
    let number = get(key).map_or(Some(default), |text| text.parse().ok());
    number.filter(|number| allowed.contains(number)).ok_or_else(|| {
        SettingError::new(key, format!("it must be from {} to {}", allowed.start(), allowed.end()))
    })
}
