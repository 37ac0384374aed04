//! The quorum crate, used as the broker uses it.

mod acls;
mod decisions;
mod elections;
mod formats;
mod replication;
mod stored_rules;

use std::collections::BTreeMap;

use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::*;

const CLUSTER: Uuid = Uuid([7; 16]);

fn member(node: i32) -> Member {
    let id = MemberId { node: BrokerId(node), directory: Uuid([node as u8 + 1; 16]) };
    Member { id, votes: true, endpoints: Vec::new() }
}

fn registration(id: i32, incarnation: u8, rack: Option<&str>) -> Request {
    Request::RegisterBroker(Registration {
        cluster_id: CLUSTER,
        id: BrokerId(id),
        incarnation: Uuid([incarnation; 16]),
        endpoints: Vec::new(),
        rack: rack.map(String::from),
        directories: Vec::new(),
        may_have_lost_data: false,
        stopped_at: None,
        missing: Vec::new(),
        skips_fence: true,
    })
}

fn creation(topics: Vec<NewTopic>) -> Request {
    Request::CreateTopics { topics, validate_only: false }
}

/// Proposes with two partitions by default, and `retention.ms` as the only valid setting.
fn propose(
    node: &mut Node,
    request: &Request,
    rng: &mut fastrand::Rng,
) -> Result<(Reply, Receipt), Refusal> {
    let rng = std::cell::RefCell::new(rng);
    let check = |configs: &BTreeMap<String, String>| {
        configs.keys().find(|key| *key != "retention.ms").cloned().map_or(Ok(()), Err)
    };
    let context = Context {
        default_partitions: 2,
        default_replication_factor: 1,
        new_topic_id: &|| Uuid(rng.borrow_mut().u128(..).to_be_bytes()),
        check_topic_configs: &check,
        is_in_touch: &|_| true,
        check_group_configs: &check,
        topic_rules: &|_, _| TopicRules { min_insync_replicas: 2, allows_unclean_election: false },
    };
    node.propose(request, context)
}
