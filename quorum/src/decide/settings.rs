//! Changes the settings of topics, brokers and groups.

use corelane_protocol::ErrorCode;

use super::{Context, Draft, check_request_size, leadership::Change, unknown_topic};
use crate::{
    Image, Record, Refusal, Reply, Topic, record,
    settings::{Configs, Owner, Resource, SettingsChange},
    topic_name,
};

/// What a string of the wire format can hold, so that every value can be described.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;
const MAX_KEYS: usize = 256;
/// A group need not exist to have settings, so nothing else bounds them.
const MAX_OWNERS: usize = 20_000;
/// For a group's name and values together.
const MAX_GROUP_BYTES: usize = 1024;

pub(super) fn decide(
    draft: &mut Draft,
    changes: &[SettingsChange],
    context: Context,
) -> Result<Reply, Refusal> {
    check_request_size(changes.len(), "resources")?;
    let results = changes.iter().map(|change| match &change.resource {
        Resource::Topic(name) => change_topic(draft, name, change, context),
        Resource::Other(owner) => change_other(draft, owner, change, context),
    });
    Ok(Reply::Each(results.collect()))
}

fn change_topic(
    draft: &mut Draft,
    name: &str,
    change: &SettingsChange,
    context: Context,
) -> Result<(), Refusal> {
    topic_name::check(name)?;
    let before = draft.image.clone();
    let topic = before.topic_named(name);
    // As in Kafka, a bad value is reported before a missing topic.
    let configs = change.applied_to(topic.map_or(&Configs::new(), |topic| &topic.configs));
    let configs = within_limits(configs)?;
    (context.check_topic_configs)(&configs).map_err(invalid)?;
    let topic = topic.ok_or_else(|| unknown_topic(name))?;
    if configs != *topic.configs {
        draft.record(Record::TopicConfigs(record::TopicConfigs { id: topic.id, configs }));
        review_partitions(draft, &before, topic, context);
    }
    Ok(())
}

/// A broker's settings are checked by the broker that asks, which alone knows its own file.
fn change_other(
    draft: &mut Draft,
    owner: &Owner,
    change: &SettingsChange,
    context: Context,
) -> Result<(), Refusal> {
    let before = draft.image.clone();
    let old = before.settings(owner);
    let configs = within_limits(change.applied_to(old.map_or(&Configs::new(), |old| old)))?;
    if let Owner::Group(name) = owner
        && !configs.is_empty()
    {
        (context.check_group_configs)(&configs).map_err(invalid)?;
        if name.len() + configs.values().map(String::len).sum::<usize>() > MAX_GROUP_BYTES {
            let message = format!("A group's name and values can take {MAX_GROUP_BYTES} bytes.");
            return Err(invalid(message));
        }
    }
    match old {
        None if configs.is_empty() => return Ok(()),
        None if before.settings_owners().len() >= MAX_OWNERS => {
            let message = format!(
                "At most {MAX_OWNERS} groups and brokers can have settings of their own. Delete \
                 the settings of those that are gone."
            );
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
        }
        _ => {}
    }
    // Even equal values are recorded, which makes a broker read the files that they name again.
    draft.record(Record::Settings(record::Settings { owner: owner.clone(), configs }));
    if *owner == Owner::AllBrokers {
        before.topics().for_each(|topic| review_partitions(draft, &before, topic, context));
    }
    Ok(())
}

/// New rules may allow an election, end a reassignment, or let an ISR do without its ELR.
fn review_partitions(draft: &mut Draft, before: &Image, old: &Topic, context: Context) {
    let image = draft.image.clone();
    let topic = image.topic(old.id).expect("changing settings deletes no topic");
    let rules = context.rules(&image, topic);
    if rules == context.rules(before, old) {
        return;
    }
    for (index, state) in (0..).zip(&topic.partitions) {
        if let Some(next) = Change::new(&image, state, rules).finish() {
            draft.set_partition(topic.id, index, next);
        }
    }
}

fn within_limits(configs: Configs) -> Result<Configs, Refusal> {
    if configs.len() > MAX_KEYS {
        return Err(invalid(format!("One resource can have at most {MAX_KEYS} settings.")));
    }
    match configs.iter().find(|(_, value)| value.len() > MAX_VALUE_BYTES) {
        Some((key, _)) => Err(invalid(format!("{key} would exceed {MAX_VALUE_BYTES} bytes."))),
        None => Ok(configs),
    }
}

fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::INVALID_CONFIG, message)
}
