//! What a row of the table says about one setting, and which values it allows.

use std::fmt;

use super::{address, cpu_list, quorum};

#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    /// Why a valid value changes nothing, if so.
    pub no_effect: Option<Reason>,
    pub doc: &'static str,
}

impl Setting {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, default: None, no_effect: None, doc: "" }
    }

    pub const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn no_effect(self, reason: Reason) -> Self {
        Self { no_effect: Some(reason), ..self }
    }

    pub const fn doc(self, doc: &'static str) -> Self {
        Self { doc: doc.trim_ascii(), ..self }
    }
}

/// Why a setting is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    NotBuilt(&'static str),
    Because(&'static str),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotBuilt(feature) => write!(f, "Corelane has no {feature} yet"),
            Self::Because(reason) => f.write_str(reason),
        }
    }
}

/// The values that a setting allows. Bounds are inclusive.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Bool,
    Int(i32, i32),
    Long(i64),
    /// From 0 to 1.
    Ratio,
    /// Above 0, with or without a fraction.
    Positive,
    GzipLevel,
    Text,
    /// Text that is never shown.
    Password,
    Path,
    Paths,
    OneOf(&'static [&'static str]),
    /// As `OneOf`, in upper or lower case.
    OneOfAnyCase(&'static [&'static str]),
    SomeOf(&'static [&'static str]),
    Cpus,
    Listeners,
    ListenerNames,
    ProtocolMap,
    Voters,
    Addresses,
    ThrottledReplicas,
}

pub(super) const fn int_from(min: i32) -> Kind {
    Kind::Int(min, i32::MAX)
}

pub(super) const ANY_LONG: Kind = Kind::Long(i64::MIN);

/// The items of a comma-separated list, without blanks around them and without empty ones.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl Kind {
    pub fn is_secret(self) -> bool {
        matches!(self, Self::Password)
    }

    /// Returns the value in its standard spelling, or `None` if it is not allowed.
    pub fn normalize(self, value: &str) -> Option<String> {
        let value = value.trim();
        let keep_if = |allowed: bool| allowed.then(|| value.to_owned());
        let number = |allowed: &dyn Fn(i64) -> bool| {
            value.parse().ok().filter(|&n| allowed(n)).map(|n| n.to_string())
        };
        let list = |allowed: &dyn Fn(&str) -> bool| {
            items(value).all(allowed).then(|| items(value).collect::<Vec<_>>().join(","))
        };
        match self {
            Self::Bool => Self::OneOfAnyCase(&["true", "false"]).normalize(value),
            Self::Int(min, max) => number(&|n| (min.into()..=max.into()).contains(&n)),
            Self::Long(min) => number(&|n| n >= min),
            Self::Ratio => {
                let ratio = value.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.map(|ratio| format!("{ratio:?}"))
            }
            Self::Positive => keep_if(value.parse().is_ok_and(|n: f64| n > 0.0 && n.is_finite())),
            Self::GzipLevel => number(&|n| n == -1 || (1..=9).contains(&n)),
            Self::Text | Self::Password => keep_if(true),
            Self::Path => keep_if(!value.is_empty()),
            Self::Paths => list(&|_| true).filter(|paths| !paths.is_empty()),
            Self::OneOf(choices) => keep_if(choices.contains(&value)),
            Self::OneOfAnyCase(choices) => {
                choices.iter().find(|c| c.eq_ignore_ascii_case(value)).map(|&c| c.to_owned())
            }
            Self::SomeOf(choices) => list(&|item| choices.contains(&item)),
            Self::Cpus => keep_if(cpu_list::parse(value).is_some()),
            Self::Listeners => list(&|item| address::Listener::parse(item).is_some())
                .filter(|listeners| !listeners.is_empty()),
            Self::ListenerNames => list(&address::is_name).map(|names| names.to_uppercase()),
            Self::ProtocolMap => list(&|item| address::parse_mapping(item).is_some()),
            Self::Voters => list(&|item| quorum::Voter::parse(item).is_some()),
            Self::Addresses => list(&|item| quorum::parse_server(item).is_some()),
            Self::ThrottledReplicas if value == "*" => keep_if(true),
            Self::ThrottledReplicas => list(&|item| {
                let is_id = |id: &str| id.parse::<u32>().is_ok();
                item.split_once(':').is_some_and(|(left, right)| is_id(left) && is_id(right))
            }),
        }
    }
}

/// Completes the sentence "it must be ...".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match *self {
            Self::Int(min, max) => return write!(f, "a whole number from {min} to {max}"),
            Self::Long(i64::MIN) => "a whole number",
            Self::Long(min) => return write!(f, "a whole number from {min} up"),
            Self::OneOf(choices) | Self::OneOfAnyCase(choices) => {
                return write!(f, "one of {}", choices.join(", "));
            }
            Self::SomeOf(choices) => return write!(f, "a list out of {}", choices.join(", ")),
            Self::Bool => "true or false",
            Self::Ratio => "a number from 0 to 1",
            Self::Positive => "a number above 0",
            Self::GzipLevel => "-1, or a whole number from 1 to 9",
            Self::Text => "any text",
            Self::Password => "a secret",
            Self::Path => "a folder",
            Self::Paths => "a list of one or more folders",
            Self::Cpus => "a list of CPUs like 2-5,8, with none twice",
            Self::Listeners => "a list of NAME://host:port, with ports from 0 to 65535",
            Self::ListenerNames => "a list of listener names",
            Self::ProtocolMap => {
                "a list of NAME:PROTOCOL, with PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"
            }
            Self::Voters => "a list of id@host:port",
            Self::Addresses => "a list of host:port",
            Self::ThrottledReplicas => "* or a list of partition:broker",
        };
        f.write_str(text)
    }
}
