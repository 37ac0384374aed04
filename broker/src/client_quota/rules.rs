//! Which of the configured quotas applies to a client.

use std::net::IpAddr;

use corelane_quorum::client_quota::{ClientQuotas, Entity, Measure, Part};

/// A rate, and who shares it.
#[derive(Debug, PartialEq)]
pub(super) struct Limit<'a> {
    pub measure: Measure,
    pub rate: f64,
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
}

/// The most specific entity wins, and the user counts for more than the client id.
pub(super) fn limit_of<'a>(
    quotas: &ClientQuotas,
    measure: Measure,
    user: &'a str,
    client_id: &'a str,
) -> Option<Limit<'a>> {
    let choices = |name: &str| [Part::Named(name.to_owned()), Part::Default, Part::Absent];
    let mut entities = choices(user).into_iter().flat_map(|user| {
        choices(client_id).map(|client_id| Entity {
            user: user.clone(),
            client_id,
            ip: Part::Absent,
        })
    });
    entities.find_map(|entity| {
        Some(Limit {
            measure,
            rate: quotas.rate(&entity, measure)?.per_second(),
            user: (entity.user != Part::Absent).then_some(user),
            client_id: (entity.client_id != Part::Absent).then_some(client_id),
        })
    })
}

pub(super) fn connection_rate_of(quotas: &ClientQuotas, address: IpAddr) -> Option<f64> {
    if quotas.is_empty() {
        return None;
    }
    [Part::Named(address.to_string()), Part::Default].into_iter().find_map(|ip| {
        let rate = quotas.rate(&Entity { ip, ..Entity::default() }, Measure::NewConnections)?;
        Some(rate.per_second())
    })
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Uuid;
    use corelane_quorum::{
        Image, Record,
        client_quota::{QuotaChange, Rate},
    };

    use super::*;

    #[test]
    fn each_more_specific_quota_takes_over_and_is_shared_by_whom_it_names() {
        let [ann, app] = ["ann", "app"].map(|name| move || Part::Named(name.to_owned()));
        let weakest_first = [
            (Part::Absent, Part::Default, None, Some("app")),
            (Part::Absent, app(), None, Some("app")),
            (Part::Default, Part::Absent, Some("ann"), None),
            (Part::Default, Part::Default, Some("ann"), Some("app")),
            (Part::Default, app(), Some("ann"), Some("app")),
            (ann(), Part::Absent, Some("ann"), None),
            (ann(), Part::Default, Some("ann"), Some("app")),
            (ann(), app(), Some("ann"), Some("app")),
        ];
        let (mut image, measure) = (Image::empty(Uuid::ZERO), Measure::FetchedBytes);
        for (step, (user_part, client_part, user, client_id)) in (1..).zip(weakest_first) {
            let entity = Entity { user: user_part, client_id: client_part, ip: Part::Absent };
            let rate = step as f64;
            let change = QuotaChange { entity, rates: [(measure, Some(Rate::new(rate)))].into() };
            image = image.after(step, vec![Record::ClientQuota(change)]).unwrap();

            let found = |measure| limit_of(image.client_quotas(), measure, "ann", "app");
            assert_eq!(found(measure), Some(Limit { measure, rate, user, client_id }));
            assert_eq!(found(Measure::ProducedBytes), None);
        }
    }
}
