//! The settings of single groups.

use kafka_protocol::messages::*;

use super::*;
use crate::harness::settings::*;

const SESSION: &str = "consumer.session.timeout.ms";
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";

/// Gives the heartbeat interval that the new member is told.
fn join(client: &mut Client, group: &str, topic: &Topic) -> i32 {
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(TIMEOUT_MS)
        .with_subscribed_topic_names(Some(vec![topic.wire_name()]))
        .with_topic_partitions(Some(Vec::new()));
    let mut interval_ms = 0;
    wait_until("the member has joined", || {
        client.call(3, &FindCoordinatorRequest::default().with_key(text(group)));
        let reply = client.call(1, &request);
        interval_ms = reply.heartbeat_interval_ms;
        reply.error_code == NONE
    });
    interval_ms
}

#[test]
fn a_group_has_its_own_heartbeat_interval_and_session_timeout() {
    on_one_node(|node| {
        node.with_quick_groups().set("group.consumer.session.timeout.ms", HOUR_MS);
        node.set("group.consumer.min.session.timeout.ms", 1);
        let mut client = node.set("group.consumer.min.heartbeat.interval.ms", 1).start().client();
        let topic = client.new_topic(1, &[]);
        client.edit((GROUP, "hasty"), &[(SET, SESSION, "200"), (SET, HEARTBEAT, "50")]);

        assert_eq!(join(&mut client, "plain", &topic), 5000);
        assert_eq!(join(&mut client, "hasty", &topic), 50);

        let groups = ["plain", "hasty"].map(|name| GroupId(text(name)));
        let describe = ConsumerGroupDescribeRequest::default().with_group_ids(groups.into());
        wait_until("only the hasty group's member has expired", || {
            let groups = client.call(1, &describe).groups;
            let members =
                |name| only(groups.iter().filter(|it| &**it.group_id == name)).members.len();
            (members("plain"), members("hasty")) == (1, 0)
        });
        assert_eq!(client.value_and_source((GROUP, "hasty"), SESSION), ("200".into(), FROM_GROUP));
        assert_eq!(client.value_and_source((GROUP, "plain"), HEARTBEAT).0, "5000");
    });
}

#[test]
fn a_groups_settings_stay_within_the_brokers_bounds() {
    on_every_shape(|node| {
        let mut client = node.client();
        for (key, value, code) in [
            (SESSION, "44999", INVALID_CONFIG),
            (SESSION, "60001", INVALID_CONFIG),
            (HEARTBEAT, "4999", INVALID_CONFIG),
            (HEARTBEAT, "15001", INVALID_CONFIG),
            (HEARTBEAT, "soon", INVALID_CONFIG),
            ("colour", "red", INVALID_CONFIG),
            (SESSION, "60000", NONE),
        ] {
            assert_eq!(
                client.try_edit((GROUP, "bounded"), &[(SET, key, value)]).0,
                code,
                "{value}"
            );
        }
        assert_eq!(client.try_edit((GROUP, ""), &[(SET, SESSION, "60000")]).0, INVALID_REQUEST);
        let long = client.try_edit((GROUP, &"g".repeat(1024)), &[(SET, SESSION, "60000")]);
        assert_eq!(long.0, if against_kafka() { NONE } else { INVALID_CONFIG });
    });
}
