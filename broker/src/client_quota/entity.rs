//! Quotas as requests spell them.

use std::{collections::BTreeMap, net::IpAddr};

use corelane_protocol::{
    ErrorCode, Str,
    messages::{alter_client_quotas::EntryData, describe_client_quotas::ComponentData},
};
use corelane_quorum::{
    Refusal,
    client_quota::{Entity, Measure, Part, QuotaChange, Rate},
};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

const MAX_NAME_BYTES: usize = 1024;

const MATCH_NAME: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

const KEYS: [(&str, Measure); 4] = [
    ("producer_byte_rate", Measure::ProducedBytes),
    ("consumer_byte_rate", Measure::FetchedBytes),
    ("request_percentage", Measure::RequestTime),
    ("connection_creation_rate", Measure::NewConnections),
];

pub(crate) fn measure_key(measure: Measure) -> &'static str {
    KEYS[measure as usize].0
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}

fn parts(entity: &Entity) -> [(&'static str, &Part); 3] {
    [(USER, &entity.user), (CLIENT_ID, &entity.client_id), (IP, &entity.ip)]
}

/// Each part's type and name. A default has no name.
pub(crate) fn describe_entity(entity: &Entity) -> impl Iterator<Item = (Str, Option<Str>)> {
    parts(entity).into_iter().filter_map(|(kind, part)| match part {
        Part::Absent => None,
        Part::Default => Some((kind.into(), None)),
        Part::Named(name) => Some((kind.into(), Some(name.as_str().into()))),
    })
}

pub(crate) fn changes_of(entry: &EntryData) -> Result<QuotaChange, Refusal> {
    let entity = entity_of(entry)?;
    let mut rates = BTreeMap::new();
    for op in &entry.ops {
        let measure = match measure_of(&op.key, &entity) {
            // What cannot be set is removed already.
            Err(_) if op.remove => continue,
            measure => measure?,
        };
        let rate = (!op.remove).then(|| rate_of(measure, op.value.0)).transpose()?;
        if rates.insert(measure, rate).is_some() {
            return Err(invalid(format!("{} is given twice.", op.key)));
        }
    }
    Ok(QuotaChange { entity, rates })
}

fn entity_of(entry: &EntryData) -> Result<Entity, Refusal> {
    let mut entity = Entity::default();
    for given in &entry.entity {
        let (kind, name) = (&*given.entity_type, given.entity_name.as_deref());
        let part = match kind {
            USER => &mut entity.user,
            CLIENT_ID => &mut entity.client_id,
            IP => &mut entity.ip,
            _ => return Err(invalid(format!("{kind:?} is not one of user, client-id and ip."))),
        };
        if *part != Part::Absent {
            return Err(invalid(format!("The entity has two parts of the type {kind}.")));
        }
        *part = match name {
            None => Part::Default,
            Some(name) if name.is_empty() || name.len() > MAX_NAME_BYTES => {
                return Err(invalid(format!("A {kind} has 1 to {MAX_NAME_BYTES} bytes.")));
            }
            Some(name) if kind == IP => match name.parse::<IpAddr>() {
                Ok(address) => Part::Named(address.to_canonical().to_string()),
                Err(_) => return Err(invalid(format!("{name:?} is not an IP address."))),
            },
            Some(name) => Part::Named(name.to_owned()),
        };
    }
    match entry.entity.len() {
        0 => Err(invalid("The entity is empty; name a user, a client-id or an ip.")),
        2.. if entity.ip != Part::Absent => Err(ip_with_others()),
        _ => Ok(entity),
    }
}

fn ip_with_others() -> Refusal {
    invalid("An ip cannot be combined with a user or a client-id.")
}

fn measure_of(key: &str, entity: &Entity) -> Result<Measure, Refusal> {
    let is_for_ip = entity.ip != Part::Absent;
    let allowed =
        KEYS.iter().filter(|(_, measure)| (*measure == Measure::NewConnections) == is_for_ip);
    allowed.clone().find(|(name, _)| *name == key).map(|(_, measure)| *measure).ok_or_else(|| {
        let names: Vec<_> = allowed.map(|(name, _)| *name).collect();
        invalid(format!(
            "Corelane has no quota {key:?} for this entity; it has {}.",
            names.join(", ")
        ))
    })
}

fn rate_of(measure: Measure, value: f64) -> Result<Rate, Refusal> {
    let (must_be_whole, most) = match measure {
        Measure::RequestTime => (false, f64::MAX),
        Measure::NewConnections => (true, i32::MAX.into()),
        Measure::ProducedBytes | Measure::FetchedBytes => (true, i64::MAX as f64),
    };
    if value > 0.0 && value <= most && (value.fract() == 0.0 || !must_be_whole) {
        return Ok(Rate::new(value));
    }
    let (key, kind) = (measure_key(measure), if must_be_whole { "whole number" } else { "number" });
    Err(invalid(format!("{key} is {value:?}, but must be a {kind} above 0 and up to {most:e}.")))
}

/// With `strict`, an entity may have no part beyond those that the components name.
pub(crate) fn filter_of(
    components: &[ComponentData],
    strict: bool,
) -> Result<impl Fn(&Entity) -> bool, Refusal> {
    // No part stands for any.
    let mut wanted = BTreeMap::<&str, Option<Part>>::new();
    for component in components {
        let kind = &*component.entity_type;
        if kind.is_empty() {
            return Err(invalid("A filter has an empty entity type."));
        }
        if ![USER, CLIENT_ID, IP].contains(&kind) {
            let message = format!("{kind:?} is not one of user, client-id and ip.");
            return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, message));
        }
        let part = match (component.match_type, &component._match) {
            (MATCH_NAME, Some(name)) => Some(Part::Named(name.to_string())),
            (MATCH_DEFAULT, None) => Some(Part::Default),
            (MATCH_ANY, None) => None,
            _ => return Err(invalid("A filter has a name if, and only if, its match type is 0.")),
        };
        if wanted.insert(kind, part).is_some() {
            return Err(invalid(format!("The filter has two parts of the type {kind}.")));
        }
    }
    if wanted.contains_key(IP) && wanted.len() > 1 {
        return Err(ip_with_others());
    }
    Ok(move |entity: &Entity| {
        parts(entity).into_iter().all(|(kind, part)| match wanted.get(kind) {
            Some(Some(exactly)) => part == exactly,
            Some(None) => *part != Part::Absent,
            None => !strict || *part == Part::Absent,
        })
    })
}
