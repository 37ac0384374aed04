//! Spreads the partitions of one request over the cores that own them, with one hop for each core.

use std::rc::Rc;

use corelane_protocol::ErrorCode;
use corelane_storage::PartitionId;

use super::{CoreId, Route, Shard};

/// Items grouped by core. Within a group they keep their order.
pub(crate) struct ByCore<T>(Vec<(CoreId, Vec<T>)>);

impl<T> ByCore<T> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn push(&mut self, core: CoreId, item: T) {
        match self.0.binary_search_by_key(&core, |(core, _)| *core) {
            Ok(place) => self.0[place].1.push(item),
            Err(place) => self.0.insert(place, (core, vec![item])),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn into_groups(self) -> Vec<(CoreId, Vec<T>)> {
        self.0
    }
}

impl Shard {
    /// Has each core answer its share of the queries. The answers come in the order of the queries.
    /// The routes must be from this core's present view.
    pub(crate) async fn scatter<Query, Answer, Work>(
        self: &Rc<Self>,
        queries: impl IntoIterator<Item = Result<(Route, Query), ErrorCode>>,
        answer: impl FnOnce(Rc<Shard>, Vec<(PartitionId, Query)>) -> Work + Clone + Send + 'static,
    ) -> Vec<Result<Answer, ErrorCode>>
    where
        Query: Send + 'static,
        Answer: Send + 'static,
        Work: Future<Output = Vec<Result<Answer, ErrorCode>>> + 'static,
    {
        let (mut answers, mut by_core) = (Vec::new(), ByCore::new());
        for (place, query) in queries.into_iter().enumerate() {
            // Stands if the core stops before it answers.
            answers.push(Err(query
                .as_ref()
                .err()
                .copied()
                .unwrap_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)));
            if let Ok((route, query)) = query {
                by_core.push(route.core, (place, (route.partition, query)));
            }
        }
        let partitions = by_core.0.iter().flat_map(|(_, group)| group).map(|(_, (id, _))| *id);
        if self.await_moves(partitions).await {
            let mut all: Vec<_> = by_core.0.drain(..).flat_map(|(_, group)| group).collect();
            all.sort_by_key(|(place, _)| *place);
            for (place, (id, query)) in all {
                by_core.push(self.route_to(id).core, (place, (id, query)));
            }
        }
        let (mut local, mut remote) = (None, Vec::new());
        for (core, group) in by_core.into_groups() {
            let (places, share): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            match core == self.core {
                true => local = Some((places, share)),
                false => {
                    let answer = answer.clone();
                    let there = move |shard: Rc<Shard>| shard.visit(answer(shard.clone(), share));
                    remote.push((places, self.node.cores.ask(&self.io, core, there)));
                }
            }
        }
        self.count_routed(!remote.is_empty());
        let mut fill = |places: Vec<usize>, found: Vec<_>| {
            places.into_iter().zip(found).for_each(|(place, found)| answers[place] = found);
        };
        if let Some((places, share)) = local {
            fill(places, self.visit(answer(self.clone(), share)).await);
        }
        for (places, asked) in remote {
            fill(places, asked.await.unwrap_or_default());
        }
        answers
    }
}
