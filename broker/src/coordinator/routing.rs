//! Takes a request to the core whose coordinator is in charge of its key.

use std::rc::Rc;

use corelane_protocol::ErrorCode;

use super::{Coordinator, Machine, Step};
use crate::shard::{Route, Shard};

/// As in Kafka: Java's hash of the string, so that tools can tell where a key's records are.
pub(crate) fn partition_for(key: &str, partitions: usize) -> i32 {
    let hash =
        key.encode_utf16().fold(0i32, |h, unit| h.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) % partitions.max(1) as i32
}

pub(crate) fn find_route<M: Machine>(shard: &Shard, key: &str) -> Result<Route, ErrorCode> {
    let route = shard.with_view(|view| {
        let topic = view.topic_named(M::TOPIC)?;
        topic.route(partition_for(key, topic.homes.len()))
    });
    route.map_err(|_| ErrorCode::NOT_COORDINATOR)
}

/// Runs `work` on the coordinator's core.
pub(crate) async fn visit<M, R, Work>(
    shard: &Rc<Shard>,
    route: Route,
    work: impl FnOnce(Rc<Coordinator<M>>) -> Work + Send + 'static,
) -> Result<R, ErrorCode>
where
    M: Machine,
    R: Send + 'static,
    Work: Future<Output = Result<R, ErrorCode>> + 'static,
{
    shard.count_routed(route.core != shard.core);
    if route.core == shard.core {
        return work(Coordinator::of(shard, route.partition)?).await;
    }
    let there = move |shard: Rc<Shard>| async move {
        work(Coordinator::of(&shard, route.partition)?).await
    };
    let asked = shard.node.cores.ask(&shard.io, route.core, there);
    asked.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR))
}

/// Has one coordinator make one decision; see [`Coordinator::run`].
pub(crate) async fn ask<M: Machine, R: Send + 'static>(
    shard: &Rc<Shard>,
    route: Route,
    decide: impl FnOnce(&mut M, &mut Step<'_, M>) -> R + Send + 'static,
) -> Result<R, ErrorCode> {
    visit(shard, route, |coordinator| async move { coordinator.run(decide).await }).await
}

/// Asks every coordinator of this node. Fails if one of them is loading.
pub(crate) async fn ask_all<M: Machine, R: Send + 'static>(
    shard: &Rc<Shard>,
    decide: impl FnOnce(&mut M, &mut Step<'_, M>) -> R + Clone + Send + 'static,
) -> Result<Vec<R>, ErrorCode> {
    let routes: Vec<Route> = shard.with_view(|view| {
        let Ok(topic) = view.topic_named(M::TOPIC) else { return Vec::new() };
        (0..topic.homes.len() as i32).filter_map(|index| topic.route(index).ok()).collect()
    });
    let asked = routes.into_iter().map(|route| ask(shard, route, decide.clone()));
    let answers = futures_util::future::join_all(asked).await.into_iter();
    answers.filter(|answer| !matches!(answer, Err(ErrorCode::NOT_COORDINATOR))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hash_as_java_strings_do() {
        assert_eq!(partition_for("hello", usize::try_from(i32::MAX).unwrap()), 99_162_322);
        assert_eq!(partition_for("\u{1F600}", 10_000_000), 1_772_899);
        assert_eq!(partition_for("polygenelubricants", 50), 0, "its hash is the lowest int");
    }
}
