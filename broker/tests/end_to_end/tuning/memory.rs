//! Fetches within a core's memory budget.

use std::time::Duration;

use crate::harness::settings::*;
use crate::harness::*;

#[test]
fn sessions_and_parked_fetches_keep_to_a_budget_that_can_be_raised_while_running() {
    on_one_node(|node| {
        let mut client =
            node.set("core.count", 1).set("core.memory.bytes", 1 << 20).start().client();
        let topic = client.new_topic(1000, &[]);
        let everything = topic.fetch((0..1000).map(|index| (index, 0)));
        let opening = everything.clone().with_session_epoch(0);
        let long_poll = everything.with_max_wait_ms(600_000);
        let mut first = node.client();
        assert_ne!(first.call(12, &opening).session_id, 0);

        assert_eq!(client.call(12, &opening).session_id, 0, "it is served without a session");
        assert_eq!(fetched(client.call(12, &long_poll)).len(), 1000, "it does not wait");
        let mut small = node.client();
        let parked = small.send(12, &topic.fetch([(0, 0)]).with_max_wait_ms(600_000));
        assert!(small.stays_silent_for(Duration::from_millis(50)));
        client.append(&topic, 0, &Batch::of(["wakes it"]));
        assert_eq!(values(&batches(&only(fetched(small.receive(parked))))), ["wakes it"]);

        drop(first);
        wait_until("there is room again", || client.call(12, &opening).session_id != 0);
        assert_eq!(small.call(12, &opening).session_id, 0);
        client.edit(ALL_BROKERS, &[(SET, "core.0.memory.bytes", "4194304")]);
        wait_until("the budget has grown", || small.call(12, &opening).session_id != 0);
    });
}

#[test]
fn records_copied_for_consumers_that_do_not_read_keep_to_the_budget() {
    on_one_node(|node| {
        let mut client = node.set("core.memory.bytes", 4 << 20).start().client();
        let topic = client.new_topic(256, &[]);
        // Ranges this small are copied into a reply, not sent from their files.
        let records = Batch::filler(7000).encode();
        client.call(12, &topic.produce((0..256).map(|index| (index, records.clone()))));
        let request = topic.fetch_at_most(10 << 20, (0..256).map(|index| (index, 0)));
        let served = |client: &mut Client| {
            fetched(client.call(12, &request)).iter().filter(|it| !batches(it).is_empty()).count()
        };
        assert_eq!(served(&mut client), 256);

        let mut stalled = Vec::new();
        wait_until("replies shrink, since unread ones have spent the budget", || {
            assert!(stalled.len() < 50, "nothing limits what they hold");
            let mut consumer = node.client();
            let _ = [(); 8].map(|()| consumer.send(12, &request));
            assert!(!consumer.stays_silent_for(PATIENCE));
            stalled.push(consumer);
            (1..256).contains(&served(&mut client))
        });
        assert_eq!(client.append(&topic, 0, &Batch::of(["meanwhile"])), 1);

        drop(stalled);
        wait_until("replies are whole again", || served(&mut client) == 256);
    });
}

#[test]
fn wide_fetches_take_turns_to_read_and_a_parked_one_holds_up_none() {
    on_one_node(|node| {
        let mut client =
            node.set("core.count", 1).set("core.memory.bytes", 1 << 20).start().client();
        let topic = client.new_topic(200, &[]);
        // Each takes all the memory that there is for reading.
        let everything = topic.fetch((0..200).map(|index| (index, 0)));
        let mut waiting = node.client();
        let parked = waiting.send(12, &everything.clone().with_max_wait_ms(600_000));
        assert!(waiting.stays_silent_for(Duration::from_millis(50)));

        let mut others = [(); 8].map(|()| node.client());
        let asked = others.each_mut().map(|other| other.send(12, &everything));
        for (other, asked) in others.iter_mut().zip(asked) {
            assert_eq!(fetched(other.receive(asked)).len(), 200);
        }
        client.append(&topic, 0, &Batch::of(["wakes it"]));
        assert_eq!(values(&batches(&fetched(waiting.receive(parked))[0])), ["wakes it"]);
    });
}
