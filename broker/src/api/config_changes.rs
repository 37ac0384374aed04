//! What AlterConfigs and IncrementalAlterConfigs share: checking edits, and having them made.

use std::collections::BTreeSet;

use corelane_protocol::{ErrorCode, Str};
use corelane_quorum::{
    MAX_CHANGES_PER_REQUEST, Refusal,
    settings::{Edit, Owner, Resource, SettingsChange},
};
use corelane_storage::Disk;

use super::{
    Call,
    config_resources::{LOGGERS, TOPIC, Target, invalid, target},
    repeats::split_repeats,
};
use crate::{
    config::TopicConfig,
    logging::{self, LevelError},
    security::Operation,
};

pub(super) const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

const MAX_EDITS: usize = 256;
const MAX_KEY_BYTES: usize = 512;
const RESOURCES_PER_SLICE: usize = 32;

/// The edits of one resource, as the client sent them.
pub(super) struct Asked {
    pub kind: i8,
    pub name: Str,
    pub replaces_all: bool,
    pub edits: Vec<AskedEdit>,
}

pub(super) struct AskedEdit {
    pub key: Str,
    pub operation: i8,
    pub value: Option<Str>,
}

/// Gives each resource's type and name with its outcome.
pub(super) async fn alter(
    call: &Call<'_>,
    asked: Vec<Asked>,
    validate_only: bool,
) -> Vec<(i8, Str, Result<(), Refusal>)> {
    let (asked, repeated) = split_repeats(asked, |it| (it.kind, it.name.clone()));
    let (mut outcomes, mut places, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    for (place, resource) in asked.iter().enumerate() {
        let prepared = match asked.len() > MAX_CHANGES_PER_REQUEST {
            true => Err(Refusal::new(ErrorCode::POLICY_VIOLATION, "Name fewer resources.")),
            false => prepare(call, resource, validate_only),
        };
        let outcome = prepared.map(|change| {
            places.extend(change.is_some().then_some(place));
            changes.extend(change);
        });
        outcomes.push((resource.kind, resource.name.clone(), outcome));
        if outcomes.len() % RESOURCES_PER_SLICE == 0 {
            call.io.pause().await;
        }
    }
    if !changes.is_empty() {
        let results =
            call.controller.change_settings(call.io, changes.clone(), validate_only).await;
        let results = results.unwrap_or_else(|refusal| vec![Err(refusal); changes.len()]);
        for ((place, change), result) in places.into_iter().zip(&changes).zip(results) {
            if result.is_ok() && !validate_only {
                report(change);
            }
            outcomes[place].2 = result;
        }
    }
    let refusal = invalid("The request names this resource more than once.");
    outcomes.extend(repeated.into_iter().map(|(kind, name)| (kind, name, Err(refusal.clone()))));
    outcomes
}

/// Gives what is left for the controller to decide.
fn prepare(
    call: &Call<'_>,
    asked: &Asked,
    validate_only: bool,
) -> Result<Option<SettingsChange>, Refusal> {
    check_shape(&asked.edits)?;
    if asked.kind == LOGGERS && asked.replaces_all {
        return Err(invalid("Log levels are changed with IncrementalAlterConfigs."));
    }
    let target = target(call, Operation::AlterConfigs, asked.kind, &asked.name)?;
    if asked.kind == TOPIC && asked.name.is_empty() {
        return Err(invalid("Name a topic; the brokers hold the defaults."));
    }
    let Target::Stored(resource) = target else {
        return change_log_levels(asked, validate_only).map(|()| None);
    };
    let edits =
        asked.edits.iter().map(|edit| Ok((edit.key.to_string(), read(call, &resource, edit)?)));
    let edits = edits.collect::<Result<_, Refusal>>()?;
    let change = SettingsChange { resource, replaces_all: asked.replaces_all, edits };
    if let Resource::Other(owner @ (Owner::AllBrokers | Owner::Broker(_))) = &change.resource {
        // Kafka too calls a broker's bad setting an invalid request, but for one.
        call.config.check_change(&call.image(), owner, &change).map_err(|why| {
            let is_misplaced = matches!(owner, Owner::Broker(_))
                && change.edits.iter().any(|(key, _)| key == "min.insync.replicas");
            if is_misplaced { Refusal::new(ErrorCode::INVALID_CONFIG, why) } else { invalid(why) }
        })?;
    }
    Ok(Some(change))
}

fn check_shape(edits: &[AskedEdit]) -> Result<(), Refusal> {
    if edits.len() > MAX_EDITS || edits.iter().any(|edit| edit.key.len() > MAX_KEY_BYTES) {
        let message = format!("Give at most {MAX_EDITS} keys, of at most {MAX_KEY_BYTES} bytes.");
        return Err(Refusal::new(ErrorCode::INVALID_CONFIG, message));
    }
    let mut seen = BTreeSet::new();
    for AskedEdit { key, operation, value } in edits {
        let problem = match *operation {
            _ if !seen.insert(key) => "is named more than once",
            SET | APPEND | SUBTRACT if value.is_none() => "needs a value",
            _ => continue,
        };
        return Err(invalid(format!("{} {problem}.", key.escape_debug())));
    }
    Ok(())
}

fn read(call: &Call<'_>, resource: &Resource, edit: &AskedEdit) -> Result<Edit, Refusal> {
    let items = edit.value.as_deref().unwrap_or_default().to_owned();
    let inherited = || {
        call.shard.config().inherited_list(resource, &edit.key).ok_or_else(|| {
            let message = format!("{} is not a list; set it instead.", edit.key.escape_debug());
            Refusal::new(ErrorCode::INVALID_CONFIG, message)
        })
    };
    Ok(match edit.operation {
        DELETE => Edit::Delete,
        APPEND => Edit::Append { items, inherited: inherited()? },
        SUBTRACT => Edit::Subtract { items, inherited: inherited()? },
        SET => Edit::Set(items),
        _ => return Err(invalid(format!("{} has an unknown operation.", edit.key.escape_debug()))),
    })
}

fn change_log_levels(asked: &Asked, validate_only: bool) -> Result<(), Refusal> {
    if asked.edits.iter().any(|edit| !matches!(edit.operation, SET | DELETE)) {
        return Err(invalid("A log level can only be set or deleted."));
    }
    let levels = asked.edits.iter();
    let levels =
        levels.map(|edit| (&*edit.key, edit.value.as_deref().filter(|_| edit.operation == SET)));
    let refuse = |error| match error {
        LevelError::RootNeedsLevel => invalid(error.to_string()),
        _ => Refusal::new(ErrorCode::INVALID_CONFIG, error.to_string()),
    };
    for (logger, level) in levels.clone() {
        logging::check_change(logger, level).map_err(refuse)?;
    }
    for (logger, level) in levels.filter(|_| !validate_only) {
        logging::set_level(logger, level).map_err(refuse)?;
    }
    Ok(())
}

fn report(change: &SettingsChange) {
    let whose = match &change.resource {
        Resource::Topic(name) => format!("topic {name}"),
        Resource::Other(Owner::Group(name)) => format!("group {name:?}"),
        Resource::Other(Owner::Broker(id)) => format!("broker {id}"),
        Resource::Other(Owner::AllBrokers) => "all brokers".to_owned(),
    };
    let keys: Vec<_> = change.edits.iter().map(|(key, _)| key).collect();
    tracing::info!("changed the settings {keys:?} of {whose}");
    if let Resource::Topic(_) = change.resource {
        for setting in TopicConfig::without_effect(&change.applied_to(&Default::default())) {
            tracing::warn!("{whose}: {setting}");
        }
    }
}
