//! The checked values of the broker's settings, and where each came from.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use corelane_protocol::BrokerId;

use super::{
    Address, ConfigError, Listener, Role, Secret, Voter, cpu_list, hints, quorum,
    setting::{Kind, Setting, items},
    table,
};
use crate::platform::EngineChoice;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    File {
        name: String,
        line: usize,
    },
    Override,
    Variable(String),
    /// Set while running.
    AllBrokers,
    ThisBroker,
    /// Not given, but following from other settings.
    Implied,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { name, line } => write!(f, "{name}, line {line}"),
            Self::Variable(name) => f.write_str(name),
            Self::Override => f.write_str("--override"),
            Self::AllBrokers => f.write_str("the default for all brokers"),
            Self::ThisBroker => f.write_str("set for this broker"),
            Self::Implied => f.write_str("by default"),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub key: String,
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone, Default)]
pub(super) struct Values {
    rows: BTreeMap<&'static str, (String, Origin)>,
    /// As given: keys with a known prefix, such as one listener's or one core's.
    prefixed: BTreeMap<String, (String, Origin)>,
    pub layers: super::live::Layers,
}

/// Shows no values, since some are secrets.
impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows.keys()).entries(self.prefixed.keys()).finish()
    }
}

impl Values {
    /// The last assignment of a key counts. Every ignored key is warned about once, even if
    /// another's value is bad.
    pub fn check(given: &[Assignment], warnings: &mut Vec<String>) -> Result<Self, ConfigError> {
        let last: BTreeMap<_, _> = given.iter().enumerate().map(|(i, a)| (&a.key, i)).collect();
        let mut values = Self::default();
        let mut first_error = None;
        for (index, Assignment { key, value, origin }) in given.iter().enumerate() {
            if last[key] != index {
                continue;
            }
            let Some(setting) = table::broker_setting(key) else {
                if table::has_known_prefix(key) {
                    values.prefixed.insert(key.clone(), (value.clone(), origin.clone()));
                } else {
                    warnings.push(format!("{origin}: {}", hints::explain_ignored(key)));
                }
                continue;
            };
            if let Some(reason) = setting.no_effect {
                warnings.push(format!("{origin}: {key} is ignored: {reason}"));
            }
            match normalize(setting, &respelled(setting, value, origin)) {
                Ok(value) => _ = values.rows.insert(setting.name, (value, origin.clone())),
                Err(problem) => {
                    first_error.get_or_insert(ConfigError { origin: origin.clone(), problem });
                }
            }
        }
        first_error.map_or(Ok(values), Err)
    }

    /// The rest of each key that starts with `prefix` and has no row, with its unchecked value.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str, &Origin)> {
        self.prefixed.iter().filter_map(move |(key, (value, origin))| {
            Some((key.strip_prefix(prefix)?, value.as_str(), origin))
        })
    }

    /// These values, with what is given for `prefix` plus a row's key in place of that row's.
    pub fn overlaid(&self, prefix: &str) -> Result<Self, ConfigError> {
        let mut values = self.clone();
        for (key, value, origin) in self.with_prefix(prefix) {
            let Some(setting) = table::broker_setting(key) else { continue };
            let value =
                normalize(setting, &respelled(setting, value, origin)).map_err(|problem| {
                    ConfigError { origin: origin.clone(), problem: format!("{prefix}{problem}") }
                })?;
            values.rows.insert(setting.name, (value, origin.clone()));
        }
        Ok(values)
    }

    /// The value that the user gave.
    pub fn given(&self, name: &str) -> Option<&str> {
        let (value, origin) = self.rows.get(name)?;
        (*origin != Origin::Implied).then_some(value)
    }

    /// The value that applies: given, implied or the table's default.
    pub fn get(&self, name: &str) -> Option<&str> {
        let default = || table::broker_setting(name).expect("the name is in the table").default;
        self.rows.get(name).map(|(value, _)| value.as_str()).or_else(default)
    }

    pub fn origin(&self, name: &str) -> Origin {
        self.rows.get(name).map_or(Origin::Implied, |(_, origin)| origin.clone())
    }

    /// Gives `name` a value unless it has one.
    pub fn imply(&mut self, name: &'static str, value: impl Into<String>) {
        self.rows.entry(name).or_insert_with(|| (value.into(), Origin::Implied));
    }

    /// Refuses the value of `name`, saying where it was given.
    pub fn refuse(&self, name: &str, problem: impl fmt::Display) -> ConfigError {
        let is_secret = table::broker_setting(name).is_some_and(|row| row.kind.is_secret());
        let value = if is_secret { Secret::SHOWN } else { self.get(name).unwrap_or_default() };
        ConfigError { origin: self.origin(name), problem: format!("{name}={value}: {problem}") }
    }
}

/// People type the start-up settings, so there a choice may be in any case. Requests are held to
/// Kafka's spelling.
fn respelled(setting: &Setting, value: &str, origin: &Origin) -> String {
    let is_typed = !matches!(origin, Origin::AllBrokers | Origin::ThisBroker);
    match setting.kind {
        Kind::OneOf(choices) | Kind::SomeOf(choices) if is_typed => {
            let respell = |item| {
                choices.iter().copied().find(|it| it.eq_ignore_ascii_case(item)).unwrap_or(item)
            };
            value.split(',').map(str::trim).map(respell).collect::<Vec<_>>().join(",")
        }
        _ => value.to_owned(),
    }
}

/// Returns the value in its standard spelling, or a sentence that says what is allowed.
pub(super) fn normalize(setting: &Setting, value: &str) -> Result<String, String> {
    setting.kind.normalize(value).ok_or_else(|| {
        let Setting { name, kind, .. } = setting;
        let hint = match value {
            _ if value.contains('#') => " (a # starts a comment only at the start of a line)",
            _ if value.starts_with(['"', '\'']) => " (quotes count as part of a value)",
            _ => "",
        };
        format!("{name} is {:?}, but must be {kind}{hint}", hints::shortened(value))
    })
}

/// A field's type. It is read from a value that its setting's kind allows.
pub(super) trait Field: Sized {
    fn parse(value: &str) -> Option<Self>;

    fn unset() -> Option<Self> {
        None
    }

    fn read(name: &str, value: Option<&str>) -> Self {
        let field = value.map_or_else(Self::unset, Self::parse);
        field.unwrap_or_else(|| panic!("the table gives {name} a type that cannot hold {value:?}"))
    }
}

macro_rules! fields_from_str {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn parse(value: &str) -> Option<Self> {
                value.parse().ok()
            }
        }
    )*};
}
fields_from_str!(bool, f64, i16, i32, i64, u32, u64, usize, String, PathBuf);

/// A value outside `T`, such as Kafka's -1 for "leave it to the system", counts as unset.
impl<T: Field> Field for Option<T> {
    fn parse(value: &str) -> Option<Self> {
        Some(T::parse(value).filter(|_| !value.is_empty()))
    }

    fn unset() -> Option<Self> {
        Some(None)
    }
}

macro_rules! list_fields {
    ($($type:ty => $parse_item:expr),* $(,)?) => {$(
        impl Field for Vec<$type> {
            fn parse(value: &str) -> Option<Self> {
                items(value).map($parse_item).collect()
            }

            fn unset() -> Option<Self> {
                Some(Vec::new())
            }
        }
    )*};
}
list_fields! {
    String => String::parse,
    PathBuf => PathBuf::parse,
    Listener => Listener::parse,
    Address => quorum::parse_server,
    Voter => Voter::parse,
    Role => Role::parse,
}

/// The only lists of numbers are lists of CPUs.
impl Field for Vec<usize> {
    fn parse(value: &str) -> Option<Self> {
        cpu_list::parse(value)
    }
}

impl Field for Secret {
    fn parse(value: &str) -> Option<Self> {
        Some(Self::new(value))
    }
}

impl Field for BrokerId {
    fn parse(value: &str) -> Option<Self> {
        value.parse().ok().map(BrokerId)
    }
}

impl Field for EngineChoice {
    fn parse(value: &str) -> Option<Self> {
        match value {
            "auto" => Some(Self::Auto),
            "uring" => Some(Self::Uring),
            "epoll" => Some(Self::Epoll),
            _ => None,
        }
    }
}
