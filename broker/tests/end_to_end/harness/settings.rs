//! Reading and changing settings.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::*;
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::{Client, NONE, Topic, only, text};

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const LOGGERS: i8 = 8;
pub const GROUP: i8 = 32;
pub const ALL_BROKERS: Resource = (BROKER, "");

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

pub const FROM_TOPIC: i8 = 1;
pub const FROM_THIS_BROKER: i8 = 2;
pub const FROM_ALL_BROKERS: i8 = 3;
pub const FROM_FILE: i8 = 4;
pub const FROM_DEFAULT: i8 = 5;
pub const FROM_GROUP: i8 = 8;

/// Each edit is an operation, a key and a value.
pub fn edit_request(
    resource: Resource,
    edits: &[(i8, &str, &str)],
) -> IncrementalAlterConfigsRequest {
    let configs = edits.iter().map(|&(operation, key, value)| {
        AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(key))
            .with_value((operation != DELETE).then(|| text(value)))
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(resource.0)
        .with_resource_name(text(resource.1))
        .with_configs(configs.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

impl Topic {
    pub fn resource(&self) -> Resource<'_> {
        (TOPIC, &self.name)
    }
}

impl Client {
    /// Gives the error code and the message.
    #[track_caller]
    pub fn try_edit(&mut self, resource: Resource, edits: &[(i8, &str, &str)]) -> (i16, String) {
        let result = only(self.call(1, &edit_request(resource, edits)).responses);
        (result.error_code, result.error_message.unwrap_or_default().to_string())
    }

    #[track_caller]
    pub fn edit(&mut self, resource: Resource, edits: &[(i8, &str, &str)]) {
        assert_eq!(self.try_edit(resource, edits), (NONE, String::new()));
    }

    /// With their synonyms.
    #[track_caller]
    pub fn settings_of(&mut self, (kind, name): Resource) -> Vec<DescribeConfigsResourceResult> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let result = only(self.call(4, &request.with_include_synonyms(true)).results);
        assert_eq!(result.error_code, NONE, "{:?}", result.error_message);
        result.configs
    }

    #[track_caller]
    pub fn setting(&mut self, resource: Resource, key: &str) -> DescribeConfigsResourceResult {
        only(self.settings_of(resource).into_iter().filter(|setting| &*setting.name == key))
    }

    #[track_caller]
    pub fn value_and_source(&mut self, resource: Resource, key: &str) -> (String, i8) {
        let setting = self.setting(resource, key);
        (setting.value.unwrap_or_default().to_string(), setting.config_source)
    }
}
