//! DescribeConfigs, for topics, groups, this broker and its loggers.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, Str, messages::describe_configs::*};
use corelane_quorum::{
    Image, Refusal,
    settings::{Owner, Resource},
    topic_name,
};
use corelane_storage::Disk;

use super::{
    Call,
    config_resources::{Target, check_kind, target},
};
use crate::{
    config::{Config, DescribedSetting, GroupConfig, TopicConfig},
    logging,
    security::Operation,
};

/// Listing a resource's settings takes long enough that a large request must let other work run.
const RESOURCES_PER_SLICE: usize = 32;

pub(super) async fn handle(
    call: &Call<'_>,
    mut request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let (image, config) = (call.image(), call.shard.config());
    let mut results = Vec::new();
    // As in Kafka, one unknown type fails them all.
    let are_known = request.resources.iter().try_for_each(|it| check_kind(it.resource_type));
    for resource in merge_repeats(std::mem::take(&mut request.resources)) {
        let (kind, name) = (resource.resource_type, &resource.resource_name);
        let settings = (are_known.clone())
            .and_then(|()| target(call, Operation::DescribeConfigs, kind, name))
            .and_then(|target| settings_of(&config, &image, &target));
        let DescribeConfigsResource { resource_type, resource_name, configuration_keys } = resource;
        let mut result =
            DescribeConfigsResult { resource_type, resource_name, ..Default::default() };
        match settings {
            Ok(mut settings) => {
                if let Some(keys) = configuration_keys {
                    settings.retain(|setting| keys.contains(&setting.name));
                }
                result.configs = settings.into_iter().map(|s| describe(s, &request)).collect();
            }
            Err(refusal) => {
                result.error_code = refusal.code;
                result.error_message = Some(refusal.message.into());
            }
        }
        results.push(result);
        if results.len() % RESOURCES_PER_SLICE == 0 {
            call.io.pause().await;
        }
    }
    DescribeConfigsResponse { results, ..Default::default() }
}

/// Leaves each resource once, with all the keys asked of it, so that repeats do not multiply the
/// reply. Afterwards only `None` means every key.
fn merge_repeats(resources: Vec<DescribeConfigsResource>) -> Vec<DescribeConfigsResource> {
    let mut merged: Vec<DescribeConfigsResource> = Vec::new();
    let mut positions = BTreeMap::new();
    for mut resource in resources {
        resource.configuration_keys.take_if(|keys| keys.is_empty());
        let identity = (resource.resource_type, resource.resource_name.clone());
        let position = *positions.entry(identity).or_insert(merged.len());
        match merged.get_mut(position) {
            None => merged.push(resource),
            Some(first) => match (&mut first.configuration_keys, resource.configuration_keys) {
                (Some(keys), Some(more)) => keys.extend(more),
                (keys, _) => *keys = None,
            },
        }
    }
    merged
}

fn settings_of(
    config: &Config,
    image: &Image,
    target: &Target,
) -> Result<Vec<DescribedSetting>, Refusal> {
    let stored = |owner| image.settings(owner).cloned().unwrap_or_default();
    Ok(match target {
        Target::Stored(Resource::Topic(name)) => {
            topic_name::check(name)?;
            let topic = image.topic_named(name).ok_or_else(|| {
                Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "The topic does not exist.")
            })?;
            TopicConfig::describe(config, &topic.configs)
        }
        Target::Stored(Resource::Other(owner)) => match owner {
            Owner::AllBrokers => Config::describe_defaults(&stored(owner)),
            Owner::Broker(_) => config.describe(),
            Owner::Group(_) => GroupConfig::describe(config, &stored(owner)),
        },
        Target::Loggers => {
            let loggers = logging::loggers().into_iter();
            loggers.map(|(name, level)| DescribedSetting::logger(name, level)).collect()
        }
    })
}

fn describe(
    setting: DescribedSetting,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    let shown = |value: Option<String>| value.filter(|_| !setting.sensitive).map(Str::from);
    let synonyms = setting.synonyms.into_iter().filter(|_| request.include_synonyms);
    let synonyms = synonyms.map(|synonym| DescribeConfigsSynonym {
        name: synonym.name,
        value: shown(synonym.value),
        source: synonym.source as i8,
    });
    DescribeConfigsResourceResult {
        name: setting.name,
        value: shown(setting.value),
        read_only: setting.read_only,
        config_source: setting.source as i8,
        is_sensitive: setting.sensitive,
        synonyms: synonyms.collect(),
        config_type: setting.setting_type as i8,
        documentation: request.include_documentation.then(|| Str::from_static(setting.doc)),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::config_resources::TOPIC, *};

    fn topic(name: &str, keys: Option<&[&str]>) -> DescribeConfigsResource {
        DescribeConfigsResource {
            resource_type: TOPIC,
            resource_name: name.into(),
            configuration_keys: keys.map(|keys| keys.iter().copied().map(Str::from).collect()),
        }
    }

    #[test]
    fn a_repeated_resource_is_described_once_with_every_key_asked_of_it() {
        let asked = [("b", &["x"][..]), ("a", &["x"]), ("b", &["y"]), ("a", &[]), ("a", &["y"])];

        let merged = merge_repeats(asked.map(|(name, keys)| topic(name, Some(keys))).into());

        assert_eq!(merged, [topic("b", Some(&["x", "y"])), topic("a", None)]);
    }
}
