//! The coordinators' topics are compacted, and give the same state as before.

use std::collections::BTreeSet;

use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListTransactionsRequest};

use super::*;
use crate::coordinator::requests::{Classic, Consumer, Group, assignment};
use crate::harness::settings::SET;
use crate::transactions::producer::{PROTOCOLS, Producer, patiently, prepare};

/// All that clients can learn of the groups and the transactions.
fn dump(node: &Node) -> String {
    let mut client = node.client();
    let (_, mut groups) = patiently(|| {
        let listed = client.call(5, &ListGroupsRequest::default());
        (listed.error_code, listed.groups)
    });
    groups.sort_by_key(|group| group.group_id.clone());
    let (_, mut transactions) = patiently(|| {
        let listed = client.call(0, &ListTransactionsRequest::default());
        (listed.error_code, listed.transaction_states)
    });
    transactions.sort_by_key(|transaction| transaction.transactional_id.clone());
    let details = groups.iter().map(|listed| {
        let mut group = Group::find(node, listed.group_id.clone());
        format!("{:?} {:?} {:?}", group.offsets(), group.describe(), group.describe_consumer())
    });
    format!("{groups:#?} {:#?} {transactions:#?}", details.collect::<Vec<_>>())
}

fn is_compact(batches: &[Batch]) -> bool {
    let data = batches.iter().filter(|batch| batch.attributes & CONTROL_BIT == 0);
    let mut keys = BTreeSet::new();
    data.flat_map(Batch::records).all(|record| record.value.is_some() && keys.insert(record.key))
}

#[test]
fn groups_offsets_and_transactions_are_the_same_after_compaction_and_a_kill() {
    on_one_node(|node| {
        prepare(node).with_quick_groups().set(BACKOFF, 20);
        node.set("offsets.topic.num.partitions", 1).set("transaction.state.log.num.partitions", 1);
        let mut client = node.set("offsets.retention.check.interval.ms", 20).start().client();
        let topic = client.new_topic(2, &[]);
        let [mut plain, mut deleted, mut expiring, classic, modern] =
            ["plain", "deleted", "expiring", "classic", "modern"]
                .map(|name| Group::find(node, GroupId(text(name))));
        for offset in 0..5 {
            let mut request = plain.commit_request(&topic, offset % 2, offset.into());
            let partition = &mut request.topics[0].partitions[0];
            (partition.committed_leader_epoch, partition.committed_metadata) = (7, Some(text("m")));
            assert_eq!(plain.send_commit(9, &request), NONE);
        }
        assert_eq!([deleted.commit(&topic, 0, 1), deleted.delete()], [NONE; 2]);
        let brief = expiring.commit_request(&topic, 0, 1).with_retention_time_ms(1);
        assert_eq!([expiring.commit(&topic, 1, 1), expiring.send_commit(2, &brief)], [NONE; 2]);
        wait_until("the offset has expired", || expiring.offsets().len() == 1);
        let mut member = Classic::new(node, &classic, &topic);
        (member.join.session_timeout_ms, member.join.rebalance_timeout_ms) = (600_000, 600_000);
        member.lead_alone(assignment(&topic, &[0, 1]));
        let mut consumer = Consumer::new(node, &modern, "one", &topic);
        wait_until("the member has its partitions", || consumer.heartbeat().len() == 2);
        consumer.heartbeat();
        for (protocol, base) in PROTOCOLS.into_iter().zip([10, 20]) {
            let mut producer = Producer::new(node, protocol);
            for (offset, commits) in [(1, true), (2, true), (3, false)] {
                producer.commit_offset(&topic, base + offset);
                producer.end(commits);
            }
            producer.await_state("CompleteAbort");
        }
        let before = dump(node);
        assert_mentions(&before, &[r#"0, 4, 7, \"m\""#, "0, 22, -1", "CompleteAbort", "Stable"]);

        for name in ["__consumer_offsets", "__transaction_state"] {
            let internal = Topic::named(name);
            assert!(!is_compact(&read_with_gaps(&mut client, &internal)));
            let prompt = [(SET, "max.compaction.lag.ms", "1"), (SET, "delete.retention.ms", "0")];
            client.edit(internal.resource(), &prompt);
            wait_until("it is compacted", || is_compact(&read_with_gaps(&mut client, &internal)));
        }

        assert_eq!(dump(node.kill().start()), before);
    });
}
