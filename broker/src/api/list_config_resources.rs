//! ListConfigResources: what has settings.

use corelane_protocol::{ErrorCode, Str, messages::list_config_resources::*};
use corelane_quorum::{Image, settings::Owner};

use super::{
    Call,
    config_resources::{BROKER, CLIENT_METRICS, GROUP, KINDS, LOGGERS, TOPIC},
};
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    if let Err(error_code) = call.check(Operation::DescribeConfigs, Resource::Cluster) {
        return ListConfigResourcesResponse { error_code, ..Default::default() };
    }
    let wanted: &[i8] = match call.version {
        0 => &[CLIENT_METRICS],
        _ if request.resource_types.is_empty() => &KINDS,
        _ => &request.resource_types,
    };
    if !wanted.iter().all(|kind| KINDS.contains(kind)) {
        let error_code = ErrorCode::UNSUPPORTED_VERSION;
        return ListConfigResourcesResponse { error_code, ..Default::default() };
    }
    let image = call.image();
    let resources = KINDS.into_iter().filter(|kind| wanted.contains(kind)).flat_map(|kind| {
        let names = names(&image, kind).into_iter();
        names.map(move |resource_name| ConfigResource { resource_name, resource_type: kind })
    });
    ListConfigResourcesResponse { config_resources: resources.collect(), ..Default::default() }
}

fn names(image: &Image, kind: i8) -> Vec<Str> {
    match kind {
        TOPIC => image.topics().map(|topic| topic.name.clone()).collect(),
        BROKER | LOGGERS => {
            let serving = image.brokers().filter(|broker| !broker.fenced);
            serving.map(|broker| broker.id.to_string().into()).collect()
        }
        GROUP => (image.settings_owners())
            .filter_map(|owner| match owner {
                Owner::Group(name) => Some(name.as_str().into()),
                _ => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}
