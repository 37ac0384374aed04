//! DescribeConfigs, for topics and for this broker.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, Str, messages::describe_configs::*};
use corelane_quorum::{Image, Refusal, topic_name};
use corelane_storage::Disk;

use super::Call;
use crate::config::{Config, DescribedSetting, TopicConfig};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// Listing a resource's settings takes long enough that a large request must let other work run.
const RESOURCES_PER_SLICE: usize = 32;

pub(super) async fn handle(
    call: &Call<'_>,
    mut request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let image = call.image();
    let mut results = Vec::new();
    for resource in merge_repeats(std::mem::take(&mut request.resources)) {
        let settings = settings_of(call.config, &image, &resource);
        let DescribeConfigsResource { resource_type, resource_name, configuration_keys } = resource;
        let mut result =
            DescribeConfigsResult { resource_type, resource_name, ..Default::default() };
        match settings {
            Ok(mut settings) => {
                if let Some(keys) = configuration_keys {
                    settings.retain(|setting| keys.iter().any(|key| *key == setting.name));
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
    resource: &DescribeConfigsResource,
) -> Result<Vec<DescribedSetting>, Refusal> {
    let name: &str = &resource.resource_name;
    let invalid = |message: String| Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    match resource.resource_type {
        TOPIC => {
            topic_name::check(name)?;
            let topic = image.topic_named(name).ok_or_else(|| {
                Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "The topic does not exist.")
            })?;
            Ok(TopicConfig::describe(config, &topic.configs))
        }
        // The empty name asks for cluster-wide defaults that were set while running. None can be.
        BROKER if name.is_empty() => Ok(Vec::new()),
        BROKER if name == config.node_id.to_string() => Ok(config.describe()),
        BROKER => invalid(format!("This is broker {}; ask each for its own.", config.node_id)),
        other => invalid(format!("Resource type {other} has no settings here.")),
    }
}

fn describe(
    setting: DescribedSetting,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    let shown = |value: Option<String>| value.filter(|_| !setting.sensitive).map(Str::from);
    let synonyms = setting.synonyms.into_iter().filter(|_| request.include_synonyms);
    let synonyms = synonyms.map(|synonym| DescribeConfigsSynonym {
        name: Str::from_static(synonym.name),
        value: shown(synonym.value),
        source: synonym.source as i8,
    });
    DescribeConfigsResourceResult {
        name: Str::from_static(setting.name),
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
    use super::*;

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
