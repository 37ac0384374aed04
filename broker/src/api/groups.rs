//! How the group APIs reach a group's coordinator.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, Str};
use futures_util::future::join_all;

use super::Call;
use crate::{
    coordinator::{self, Step, Ticket},
    group::{Answer, Client, Groups},
    security::{Operation, Resource},
    shard::Route,
};

impl Call<'_> {
    /// Only for one who may do `operation` on the group.
    pub(super) fn route_to_group(
        &self,
        operation: Operation,
        id: &str,
    ) -> Result<Route, ErrorCode> {
        self.check(operation, Resource::Group(id))?;
        let route = coordinator::find_route::<Groups>(self.shard, id)?;
        self.only_core.set(Some(route.core));
        Ok(route)
    }

    /// For the requests of members, whose group must have a name.
    pub(super) fn route_to_named_group(
        &self,
        operation: Operation,
        id: &str,
    ) -> Result<Route, ErrorCode> {
        if id.is_empty() {
            return self
                .check(operation, Resource::Group(id))
                .and(Err(ErrorCode::INVALID_GROUP_ID));
        }
        self.route_to_group(operation, id)
    }

    pub(super) fn client(&self) -> Client {
        let host = format!("/{}", self.peer.address.ip().to_canonical());
        Client { id: self.client_id.into(), host: host.into() }
    }
}

pub(super) async fn ask<R: Send + 'static>(
    call: &Call<'_>,
    route: Result<Route, ErrorCode>,
    decide: impl FnOnce(&mut Groups, &mut Step<'_, Groups>) -> Result<R, ErrorCode> + Send + 'static,
) -> Result<R, ErrorCode> {
    coordinator::ask(call.shard, route?, decide).await?
}

pub(super) async fn ask_and_wait(
    call: &Call<'_>,
    route: Route,
    decide: impl FnOnce(&mut Groups, &mut Step<'_, Groups>, Ticket) + Send + 'static,
) -> Result<Answer, ErrorCode> {
    coordinator::visit(call.shard, route, |groups| async move { groups.run_parked(decide).await })
        .await
}

/// Asks each coordinator once, about all of its groups. Answers come in the order of the request.
/// A group that is named again is left out, so that repeats cannot multiply the reply.
pub(super) async fn ask_each<Query: Send + 'static, R: Send + 'static>(
    call: &Call<'_>,
    operation: Operation,
    queries: impl Iterator<Item = (Str, Query)>,
    decide: fn(&mut Groups, &str, Query, &mut Step<'_, Groups>) -> R,
) -> Vec<(Str, Result<R, ErrorCode>)> {
    let (mut answers, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
    let mut shares = BTreeMap::new();
    for (id, query) in queries.filter(|(id, _)| seen.insert(id.clone())) {
        if let Err(code) = call.check(operation, Resource::Group(&id)) {
            answers.push((id, Err(code)));
            continue;
        }
        if let Ok(route) = coordinator::find_route::<Groups>(call.shard, &id) {
            let (_, places, share) =
                shares.entry(route.partition.index).or_insert((route, Vec::new(), Vec::new()));
            places.push(answers.len());
            share.push((id.clone(), query));
        }
        answers.push((id, Err(ErrorCode::NOT_COORDINATOR)));
    }
    let asked = shares.into_values().map(async |(route, places, share)| {
        let found = coordinator::ask(call.shard, route, move |groups, step| {
            share
                .into_iter()
                .map(|(id, query)| decide(groups, &id, query, step))
                .collect::<Vec<_>>()
        });
        (places, found.await)
    });
    for (places, found) in join_all(asked).await {
        match found {
            Ok(found) => places.into_iter().zip(found).for_each(|(at, r)| answers[at].1 = Ok(r)),
            Err(code) => places.into_iter().for_each(|at| answers[at].1 = Err(code)),
        }
    }
    answers
}
