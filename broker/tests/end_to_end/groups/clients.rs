//! Groups of the Java client, librdkafka and kafkajs, which commit as they do by default.

use super::group::Kind::{Java, Kafkajs, Librdkafka};
use super::group::*;
use crate::harness::*;

const NEW_PROTOCOL: &str = "group.protocol=consumer";

fn java_assignor(name: &str) -> String {
    format!("partition.assignment.strategy=org.apache.kafka.clients.consumer.{name}Assignor")
}

/// Grows a group to three members and shrinks it to none. Returns how many partitions the first
/// member had given up once all three were there.
fn grows_and_shrinks(kinds: [Kind; 3]) -> usize {
    let cluster = one_node();
    let mut group = Group::new(&cluster);
    for kind in kinds {
        group.join(&cluster, kind);
        group.settle_and_read(&cluster);
    }
    let yielded = group.yields(0);
    for member in 0..2 {
        group.leave(member);
        group.settle_and_read(&cluster);
    }
    group.leave(2);
    assert_eq!(group.committed(&cluster), [5; PARTITIONS]);
    yielded
}

/// From six partitions to three and then two, giving up all or only the surplus each time.
const EAGERLY: usize = 6 + 3;
const INCREMENTALLY: usize = 3 + 1;

#[test]
fn java_members_share_a_topic_with_each_eager_assignor() {
    for assignor in ["Range", "RoundRobin", "Sticky"] {
        assert!(grows_and_shrinks([Java(&java_assignor(assignor)); 3]) >= EAGERLY, "{assignor}");
    }
}

#[test]
fn cooperative_java_members_give_up_only_what_moves() {
    assert_eq!(grows_and_shrinks([Java(&java_assignor("CooperativeSticky")); 3]), INCREMENTALLY);
}

#[test]
fn java_members_share_a_topic_with_each_assignor_of_the_new_protocol() {
    // Ranges go by the order of the random member ids, so one more partition may have to move.
    for (assignor, most) in [("uniform", INCREMENTALLY), ("range", INCREMENTALLY + 1)] {
        let settings = format!("{NEW_PROTOCOL} group.remote.assignor={assignor}");
        let yielded = grows_and_shrinks([Java(&settings); 3]);
        assert!((INCREMENTALLY..=most).contains(&yielded), "{assignor}: {yielded}");
    }
}

#[test]
fn librdkafka_members_share_a_topic_in_the_classic_protocol() {
    assert!(grows_and_shrinks([Librdkafka(""); 3]) >= EAGERLY);
    let cooperative = Librdkafka("partition.assignment.strategy=cooperative-sticky");
    assert_eq!(grows_and_shrinks([cooperative; 3]), INCREMENTALLY);
}

#[test]
fn librdkafka_members_share_a_topic_in_the_new_protocol() {
    assert_eq!(grows_and_shrinks([Librdkafka(NEW_PROTOCOL); 3]), INCREMENTALLY);
}

#[test]
fn kafkajs_members_share_a_topic() {
    assert!(grows_and_shrinks([Kafkajs; 3]) >= EAGERLY);
}

#[test]
fn members_of_different_libraries_and_protocols_share_a_topic() {
    grows_and_shrinks([Librdkafka(""), Java(""), Java(NEW_PROTOCOL)]);
}

#[test]
fn a_static_member_restarts_without_disturbing_the_others() {
    let cluster = one_node();
    for protocol in ["classic", "consumer"] {
        let mut group = Group::new(&cluster);
        let [one, two] =
            ["one", "two"].map(|id| format!("group.protocol={protocol} group.instance.id={id}"));
        let staying = group.join(&cluster, Java(&one));
        group.settle_and_read(&cluster);
        let restarting = group.join(&cluster, Java(&two));
        group.settle_and_read(&cluster);
        let (share, yielded) = (group.owned_by(restarting), group.yields(staying));

        group.leave(restarting);
        let restarted = group.join(&cluster, Java(&two));
        group.settle_and_read(&cluster);

        assert_eq!(
            (group.owned_by(restarted), group.yields(staying)),
            (share, yielded),
            "{protocol}"
        );
    }
}

#[test]
fn a_regular_expression_takes_in_a_topic_that_is_created_later() {
    let cluster = one_node();
    let mut group = Group::new(&cluster);
    let later = Topic::named(&format!("{}.later", group.topics[0].name));
    group.subscription = format!("^{}(\\.[a-z]+)?", group.topics[0].name);
    group.join(&cluster, Java(NEW_PROTOCOL));
    group.join(&cluster, Librdkafka(NEW_PROTOCOL));
    group.settle_and_read(&cluster);

    let mut client = cluster.client();
    client.create(&Topic::named(&format!("not-{}", later.name)), 1, &[]);
    group.topics.push(client.create(&later, PARTITIONS as i32, &[]));

    group.settle_and_read(&cluster);
}

#[test]
fn a_live_group_moves_to_the_new_protocol_and_back_one_member_at_a_time() {
    let cluster = one_node();
    for assignor in ["Range", "CooperativeSticky"] {
        let classic = java_assignor(assignor);
        let mut group = Group::new(&cluster);
        for _ in 0..2 {
            group.join(&cluster, Java(&classic));
            group.settle_and_read(&cluster);
        }
        let steps = [
            (NEW_PROTOCOL, "consumer"),
            (NEW_PROTOCOL, "consumer"),
            (&classic, "consumer"),
            (&classic, "classic"),
        ];
        for (oldest, (settings, protocol)) in steps.into_iter().enumerate() {
            group.join(&cluster, Java(settings));
            group.settle_and_read(&cluster);
            group.leave(oldest);
            group.settle_and_read(&cluster);
            assert_eq!(group.protocol(&cluster), protocol, "after replacing member {oldest}");
        }
    }
}

#[test]
fn groups_keep_their_members_and_offsets_when_their_coordinator_is_killed() {
    let mut cluster = started(Cluster::of_three());
    for protocol in ["classic", "consumer"] {
        let settings = format!("group.protocol={protocol} auto.commit.interval.ms=100");
        let mut group = Group::new(&cluster);
        for kind in [Java(&settings), Librdkafka(&settings)] {
            group.join(&cluster, kind);
            group.settle_and_read(&cluster);
        }
        wait_until("all is committed", || group.committed(&cluster) == [2; PARTITIONS]);
        cluster.await_in_sync(&Topic::named("__consumer_offsets"));
        let yielded = [0, 1].map(|member| group.yields(member));

        let coordinator = group.coordinator(&cluster);
        cluster[coordinator].kill();

        assert_eq!(group.committed(&cluster), [2; PARTITIONS]);
        group.settle_and_read(&cluster);
        wait_until("both commit again", || group.committed(&cluster) == [3; PARTITIONS]);
        assert_eq!([0, 1].map(|member| group.yields(member)), yielded, "{protocol}");
        group.join(&cluster, Java(&settings));
        group.settle_and_read(&cluster);
        cluster.start();
    }
}
