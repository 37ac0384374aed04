//! What one SASL listener asks of those who connect to it.

use std::{sync::Arc, time::Duration};

use corelane_quorum::scram::ScramHash;

use super::{
    Mechanism, SettingError, jaas,
    oauth::{Endpoint, Expected, Keys, Timeouts},
    plain::Passwords,
};
use crate::config::{SaslSettings, Secret};

const JWKS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

pub(crate) struct Gate {
    pub(super) offers: Vec<Offer>,
    pub(super) max_frame_bytes: usize,
    pub(super) login_timeout: Duration,
    pub(super) failure_delay: Duration,
}

pub(crate) struct Offer {
    pub(super) mechanism: Mechanism,
    pub(super) check: Check,
    pub(super) max_session: Option<Duration>,
}

pub(super) enum Check {
    Plain(Passwords),
    Scram(ScramHash),
    Token(Expected, Arc<Keys>),
}

impl Gate {
    pub(crate) fn new(offers: Vec<Offer>, settings: &SaslSettings) -> Self {
        Self {
            offers,
            max_frame_bytes: settings.max_receive_bytes,
            login_timeout: Duration::from_millis(settings.login_timeout_ms),
            failure_delay: Duration::from_millis(settings.failure_delay_ms),
        }
    }

    pub(crate) fn offers(&self, mechanism: Mechanism) -> bool {
        self.offers.iter().any(|offer| offer.mechanism == mechanism)
    }

    pub(super) fn keys(&self) -> Option<&Arc<Keys>> {
        self.offers.iter().find_map(|offer| match &offer.check {
            Check::Token(_, keys) => Some(keys),
            _ => None,
        })
    }
}

impl Offer {
    /// Does no I/O, so no token passes until its keys have been started.
    pub(crate) fn new(mechanism: Mechanism, settings: &SaslSettings) -> Result<Self, SettingError> {
        let options = jaas::Options::parse(settings.jaas_config.as_ref().map(Secret::expose))?;
        let check = match mechanism {
            Mechanism::Plain => Check::Plain(Passwords::new(&options)?),
            Mechanism::Scram(hash) => Check::Scram(hash),
            Mechanism::OauthBearer => token_check(settings, &options)?,
        };
        let max_session = settings.max_reauth_ms.filter(|ms| *ms > 0).map(Duration::from_millis);
        Ok(Self { mechanism, check, max_session })
    }
}

fn token_check(settings: &SaslSettings, options: &jaas::Options) -> Result<Check, SettingError> {
    let url = settings.jwks_url.as_deref().ok_or_else(|| {
        let problem = "OAUTHBEARER needs the issuer's keys, as Corelane takes no unsigned tokens";
        SettingError::new(JWKS_URL, problem)
    })?;
    let timeouts = Timeouts {
        connect: Duration::from_millis(settings.connect_timeout_ms),
        read: Duration::from_millis(settings.read_timeout_ms),
    };
    let audiences = settings.expected_audience.iter().flat_map(|list| list.split(','));
    let expected = Expected {
        issuer: settings.expected_issuer.clone(),
        audiences: audiences.map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect(),
        subject_claim: settings.subject_claim.clone(),
        clock_skew_ms: i64::from(settings.clock_skew_seconds) * 1000,
    };
    let endpoint = Endpoint::parse(JWKS_URL, url, options, timeouts)?;
    Ok(Check::Token(expected, Keys::new(endpoint, settings)))
}
