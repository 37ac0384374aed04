//! How long offsets live, and how they are stored.

use super::{deadlines::lead_alone, *};

const MINUTE_MS: i32 = 60_000;
const SETTINGS: &str = "offsets.retention.minutes=2\noffsets.retention.check.interval.ms=1000";

fn tool() -> Identity {
    identity("", -1)
}

#[test]
fn an_offset_outlives_its_retention_while_a_member_subscribes_and_for_as_long_after() {
    let mut rig = Rig::new(SETTINGS);
    rig.grow_topic("other", 1);
    let patient = JoinGroupRequest { session_timeout_ms: 10 * MINUTE_MS, ..join_request("", []) };
    let member = lead_alone(&mut rig, patient);
    rig.commit(member.clone(), &TOPIC, 1).unwrap();
    rig.commit(member.clone(), "other", 1).unwrap();

    rig.wait(2 * MINUTE_MS - 1000);
    assert_eq!(rig.committed_topics(), ["other", "topic"]);
    rig.wait(MINUTE_MS);
    assert_eq!(rig.committed_topics(), ["topic"]);
    rig.step(|groups, step| groups.leave(&GROUP, &[member], step));
    rig.wait(MINUTE_MS);
    rig.reload(true);
    rig.wait(MINUTE_MS - 1000);
    assert_eq!(rig.committed_topics(), ["topic"]);
    rig.wait(1000);
    assert_eq!(rig.state(), None);
    rig.reload(false);
    assert_eq!(rig.state(), None);
}

#[test]
fn the_offsets_of_a_consumer_group_expire_after_its_last_member() {
    let mut rig = Rig::new(SETTINGS);
    rig.consumer_heartbeat(&first_heartbeat("a")).unwrap();
    rig.commit(identity("a", 1), &TOPIC, 1).unwrap();

    rig.wait(45_000 + 2 * MINUTE_MS - 1000);
    assert_eq!(
        (rig.state().unwrap(), rig.committed_topics()),
        ("consumer Empty".into(), vec![TOPIC])
    );
    rig.wait(1000);
    rig.reload(false);
    assert_eq!(rig.state(), None);
}

#[test]
fn offsets_go_with_a_topic_that_is_replaced_in_one_step_or_while_no_coordinator_runs() {
    for is_watching in [true, false] {
        let mut rig = Rig::new("");
        rig.grow_topic("other", 1);
        rig.commit(tool(), &TOPIC, 10).unwrap();
        rig.commit(tool(), "other", 10).unwrap();
        let deleted =
            quorum::Record::TopicDeleted(quorum::TopicDeleted { id: rig.topic_id(&TOPIC) });
        let replaced = [vec![deleted], rig.growth(&TOPIC, None, 1)].concat();

        if is_watching {
            rig.change_topics(replaced);
        } else {
            rig.image = rig.next_image(replaced);
            rig.reload(false);
        }

        assert_eq!(rig.committed_topics(), ["other"]);
    }
}

#[test]
fn a_commit_is_stored_as_kafka_stores_it() {
    let mut rig = Rig::new("");
    rig.wait(9);
    rig.commit(tool(), &TOPIC, 42).unwrap();

    let records = rig.log[0].records(usize::MAX).unwrap();
    let record = records.iter().next().unwrap().unwrap();

    assert_eq!(record.key.unwrap(), b"\0\x01\0\x05group\0\x05topic\0\0\0\0");
    let value: [&[u8]; 7] = [
        &4i16.to_be_bytes(),
        &42i64.to_be_bytes(),
        &7i32.to_be_bytes(),
        b"\x05note",
        &9i64.to_be_bytes(),
        b"\x01\0\x10",
        &rig.topic_id(&TOPIC).0,
    ];
    assert_eq!(record.value.unwrap(), value.concat());
}
