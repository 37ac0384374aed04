//! One replica's segment is damaged, while another has a sound copy.

use crate::harness::*;

const RECORDS: usize = 5;
/// Bytes of a batch. The checksum covers only the last of them.
const IN_BASE_OFFSET: usize = 6;
const IN_LEADER_EPOCH: usize = 14;
const IN_RECORDS: usize = 100;

/// It is large enough to go to its segment, and to no journal.
fn batch() -> Batch {
    Batch::filler(70_000)
}

/// Node 1 leads it.
fn filled_topic(cluster: &Cluster) -> Topic {
    let topic = cluster.topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    (0..RECORDS).for_each(|_| _ = cluster.append(&topic, 0, &batch()));
    topic
}

fn flip_a_bit_in_the_third_batch(node: &Node, topic: &Topic, byte: usize) {
    edit(&only(node.segment_files(topic, "log")), |bytes| bytes[2 * batch().size() + byte] ^= 1);
}

fn stored_log(node: &Node, topic: &Topic) -> Vec<u8> {
    std::fs::read(only(node.segment_files(topic, "log"))).unwrap()
}

#[test]
fn a_leader_passes_no_damage_on_and_lets_a_sound_replica_feed_a_new_one() {
    let mut cluster = Cluster::of_three();
    cluster.start();
    let damaged = [IN_BASE_OFFSET, IN_LEADER_EPOCH, IN_RECORDS].map(|byte| {
        let topic = filled_topic(&cluster);
        flip_a_bit_in_the_third_batch(&cluster[1], &topic, byte);
        topic
    });

    cluster[3].kill().wipe();
    cluster.start();

    for topic in &damaged {
        cluster.await_in_sync(topic);
        assert!(stored_log(&cluster[3], topic) == stored_log(&cluster[2], topic));
        assert_eq!(cluster.values(topic, 0).len(), RECORDS);
    }
    assert_mentions(&cluster[1].log(), &["wrong base offset", "wrong leader epoch", "checksum"]);
}

#[test]
fn a_replica_whose_tail_is_damaged_after_a_kill_does_not_make_the_others_cut_theirs() {
    let mut cluster = Cluster::of_three();
    let topic = filled_topic(cluster.start());
    (1..=3).for_each(|id| cluster[id].pause());
    (1..=3).for_each(|id| _ = cluster[id].kill());
    flip_a_bit_in_the_third_batch(&cluster[1], &topic, IN_RECORDS);

    cluster.start().await_in_sync(&topic);

    assert_eq!(cluster.append(&topic, 0, &batch()), RECORDS as i64);
    wait_until("the damaged replica has been repaired", || {
        stored_log(&cluster[1], &topic) == stored_log(&cluster[2], &topic)
    });
}
