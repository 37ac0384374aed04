//! A file or HTTP address that hands out keys or tokens. Its calls block.

use std::{
    fmt::Display,
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use ureq::{
    Agent, Body,
    http::{Response, Uri},
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::{
    config::Secret,
    security::sasl::{SettingError, jaas},
    transport::trusted_certificates,
};

const TRUST: [&str; 4] =
    ["truststore.type", "truststore.location", "truststore.password", "truststore.certificates"];
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(in crate::security::sasl) struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
}

pub(in crate::security::sasl) struct Endpoint {
    /// For messages: without the user and query of an address, which may be secrets.
    name: String,
    /// `None` for a file, whose path is its name.
    address: Option<Uri>,
    /// They may name a trust store, which is read for each call.
    options: jaas::Options,
    timeouts: Timeouts,
}

impl Endpoint {
    /// Reads the value of the setting `key`.
    pub fn parse(
        key: &'static str,
        url: &str,
        options: &jaas::Options,
        timeouts: Timeouts,
    ) -> Result<Self, SettingError> {
        if let Some((option, _)) =
            options.with_prefix("ssl.").find(|(option, _)| !TRUST.contains(option))
        {
            let problem = format!("Corelane has no option ssl.{option} for the issuer's address");
            return Err(SettingError::new(jaas::KEY, problem));
        }
        let options = options.clone();
        if let Some(path) = url.strip_prefix("file:") {
            let name = path.strip_prefix("//").unwrap_or(path).replace("%20", " ");
            return Ok(Self { name, address: None, options, timeouts });
        }
        let address = url.parse::<Uri>().ok();
        let name = address.as_ref().and_then(|address| {
            let scheme = address.scheme_str().filter(|it| ["http", "https"].contains(it))?;
            let host_and_port = address.authority()?.as_str().rsplit('@').next()?;
            Some(format!("{scheme}://{host_and_port}{}", address.path()))
        });
        let problem = "it must be an address that starts with https://, http:// or file:";
        Ok(Self {
            name: name.ok_or_else(|| SettingError::new(key, problem))?,
            address,
            options,
            timeouts,
        })
    }

    pub fn is_file(&self) -> bool {
        self.address.is_none()
    }

    /// The longest that a call takes.
    pub(super) fn patience(&self) -> Duration {
        self.timeouts.connect + self.timeouts.read
    }

    pub(super) fn unusable(&self, problem: impl Display) -> io::Error {
        io::Error::other(format!("cannot use {}: {problem}", self.name))
    }

    pub(super) fn get(&self) -> io::Result<Vec<u8>> {
        match &self.address {
            Some(address) => self.body_of(self.agent(address)?.get(address).call()),
            #[expect(clippy::disallowed_types, reason = "this runs on a helper thread")]
            None => self.read(std::fs::File::open(&self.name).map_err(|it| self.unusable(it))?),
        }
    }

    pub(super) fn post(&self, authorization: &Secret, form: &str) -> io::Result<Vec<u8>> {
        let address = self.address.as_ref().ok_or_else(|| self.unusable("it is a file"))?;
        let request = (self.agent(address)?.post(address))
            .header("Authorization", authorization.expose())
            .content_type("application/x-www-form-urlencoded");
        self.body_of(request.send(form))
    }

    /// It follows no redirect, which could lead from https to http.
    fn agent(&self, address: &Uri) -> io::Result<Agent> {
        let is_secure = address.scheme_str() == Some("https");
        let roots =
            is_secure.then(|| trusted_certificates(&|key| self.options.get(key).map(String::from)));
        let roots = roots.transpose().map_err(|error| self.unusable(error))?;
        let roots = roots.iter().flatten().map(|der| Certificate::from_der(der).to_owned());
        #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(RootCerts::Specific(Arc::new(roots.collect())));
        let config = (Agent::config_builder().tls_config(tls.build()))
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .accept("application/json")
            .timeout_connect(Some(self.timeouts.connect))
            .timeout_global(Some(self.patience()));
        Ok(config.build().into())
    }

    fn body_of(&self, response: Result<Response<Body>, ureq::Error>) -> io::Result<Vec<u8>> {
        let response = response.map_err(|error| self.unusable(error))?;
        match response.status() {
            status if status.is_success() => self.read(response.into_body().into_reader()),
            status => Err(self.unusable(format!("it answers {status}"))),
        }
    }

    fn read(&self, source: impl Read) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        match source.take(MAX_BYTES + 1).read_to_end(&mut content) {
            Ok(len) if len as u64 > MAX_BYTES => Err(self.unusable("it has over 1 MiB")),
            Ok(_) => Ok(content),
            Err(error) => Err(self.unusable(error)),
        }
    }
}
