//! DescribeClientQuotas.

use corelane_protocol::{Float, messages::describe_client_quotas::*};
use corelane_quorum::Refusal;

use super::{Call, outcome::code_and_message};
use crate::client_quota::{describe_entity, filter_of, measure_key};
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    match matching(call, &request) {
        Ok(entries) => {
            DescribeClientQuotasResponse { entries: Some(entries), ..Default::default() }
        }
        Err(refusal) => {
            let (error_code, error_message) = code_and_message(Err(refusal));
            let blank = DescribeClientQuotasResponse::default();
            DescribeClientQuotasResponse { error_code, error_message, entries: None, ..blank }
        }
    }
}

fn matching(
    call: &Call<'_>,
    request: &DescribeClientQuotasRequest,
) -> Result<Vec<EntryData>, Refusal> {
    call.access().require(Operation::DescribeConfigs, Resource::Cluster)?;
    let (matches, image) = (filter_of(&request.components, request.strict)?, call.image());
    let found = image.client_quotas().iter().filter(|(entity, _)| matches(entity));
    let entries = found.map(|(entity, rates)| {
        let entity = describe_entity(entity)
            .map(|(entity_type, entity_name)| EntityData { entity_type, entity_name });
        let values = rates.iter().map(|(measure, rate)| ValueData {
            key: measure_key(*measure).into(),
            value: Float(rate.per_second()),
        });
        EntryData { entity: entity.collect(), values: values.collect() }
    });
    Ok(entries.collect())
}
