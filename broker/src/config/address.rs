//! Addresses, listeners and security protocols, as settings spell them.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

use corelane_quorum::Endpoint;

pub(super) const SECURITY_PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecurityProtocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl SecurityProtocol {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let all = [Self::Plaintext, Self::Ssl, Self::SaslPlaintext, Self::SaslSsl];
        all.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(text))
    }

    pub(crate) fn name(self) -> &'static str {
        SECURITY_PROTOCOLS[self as usize]
    }

    pub(crate) fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub(crate) fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    /// An IPv6 address is without its brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
        let is_host_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let is_valid = is_host_name || without_zone.parse::<Ipv6Addr>().is_ok();
        is_valid.then_some(Self { host: host.to_owned(), port: port.parse().ok()? })
    }
}

impl From<&Endpoint> for Address {
    fn from(endpoint: &Endpoint) -> Self {
        Self { host: endpoint.host.clone(), port: endpoint.port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    /// In upper case.
    pub name: String,
    /// Empty for all interfaces. An IPv6 address is without its brackets.
    pub host: String,
    /// 0 for any free port.
    pub port: u16,
}

impl Listener {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once("://")?;
        let Address { host, port } = Address::parse(address)?;
        is_name(name).then(|| Self { name: name.to_uppercase(), host, port })
    }

    fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub(super) fn is_wildcard_address(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    /// Kafka lets an IPv4 address and an IPv6 address share a port, and no other pair.
    pub(super) fn collides_with(&self, other: &Self) -> bool {
        let families_differ =
            self.ip().zip(other.ip()).is_some_and(|(a, b)| a.is_ipv4() != b.is_ipv4());
        self.port != 0 && self.port == other.port && !families_differ
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, host, port } = self;
        write!(f, "{name}://{}", Address { host: host.clone(), port: *port })
    }
}

pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

/// Splits `NAME:PROTOCOL`.
pub(super) fn parse_mapping(text: &str) -> Option<(&str, SecurityProtocol)> {
    let (name, protocol) = text.split_once(':')?;
    let protocol = SecurityProtocol::parse(protocol.trim())?;
    is_name(name.trim()).then_some((name.trim(), protocol))
}
