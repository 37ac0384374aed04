//! A replica that was away brings back neither a deleted key nor an aborted record.

use std::fs;

use kafka_protocol::messages::FindCoordinatorRequest;

use super::*;
use crate::transactions::producer::{Producer, Protocol, patiently};

fn leaders_view(cluster: &Cluster, topic: &Topic) -> String {
    let mut client = cluster[cluster.leader(topic, 0)].client();
    assert_eq!(client.stable_offset(topic, 0), client.offset(topic, 0, LATEST));
    shown(&read_with_gaps(&mut client, topic))
}

#[test]
fn tombstones_wait_for_a_replica_that_is_away_and_an_older_copy_is_rebuilt() {
    let mut cluster = Cluster::of_three();
    cluster.set(BACKOFF, 20).set("producer.id.expiration.ms", 1);
    cluster.set("log.retention.check.interval.ms", 20);
    cluster.set("transaction.state.log.num.partitions", 1).set("offsets.topic.num.partitions", 1);
    let find = FindCoordinatorRequest::default().with_key_type(1).with_key(text("any"));
    let mut any = cluster.start().client();
    assert_eq!(patiently(|| (any.call(3, &find).error_code, ())).0, NONE);
    let leader = cluster.leader(&Topic::named("__transaction_state"), 0);
    let (follower, mut client) = (leader % 3 + 1, cluster[leader].client());
    let settings = [PROMPT[0], PROMPT[1], ("delete.retention.ms", "0")];
    let topic = cluster.topic_on(&[leader, follower], &settings);

    client.append(&topic, 0, &keyed("deleted=1 kept=1"));
    let mut producer = Producer::new(&cluster[leader], Protocol::Version2);
    let batch = keyed("kept=aborted").sent_by(producer.id, producer.epoch, 0);
    let request = topic.produce([(0, Batch { attributes: TRANSACTIONAL_BIT, ..batch }.encode())]);
    let request = request.with_transactional_id(Some(producer.name.clone()));
    assert_eq!(producer.produce_as(12, &request), (NONE, 2));
    let folder = cluster[follower].stop().data_dir().join(format!("{}-0", topic.name));
    let old_copy = snapshot(&folder);
    cluster.await_in_sync(&topic);

    producer.end(false);
    producer.await_state("CompleteAbort");
    client.append(&topic, 0, &keyed("deleted"));
    let marker_count = |client: &mut Client| {
        read_with_gaps(client, &topic).iter().filter(|it| it.attributes & CONTROL_BIT != 0).count()
    };
    // Each round takes a pass, in which the tombstone and the marker would otherwise go.
    for round in 0..3 {
        let offset = client.append(&topic, 0, &keyed(&format!("round=0 round={round}"))) + 1;
        await_records(&mut client, &topic, &format!("1:kept=1 4:deleted {offset}:round={round}"));
        assert_eq!(marker_count(&mut client), 1);
    }

    cluster.start().await_in_sync(&topic);
    let view = "1:kept=1 10:round=2";
    await_records(&mut client, &topic, view);

    cluster[follower].stop();
    let kept = shown(&cluster[follower].stored_batches(&topic));
    assert!(!kept.contains("deleted=1") && !kept.contains("aborted"), "{kept}");
    fs::remove_dir_all(&folder).unwrap();
    fs::create_dir(&folder).unwrap();
    old_copy.into_iter().for_each(|(path, content)| fs::write(path, content.unwrap()).unwrap());
    cluster.await_in_sync(&topic);
    cluster.start().await_in_sync(&topic);
    cluster[leader].stop();
    cluster.await_in_sync(&topic);
    assert_eq!(leaders_view(&cluster, &topic), view);
}
