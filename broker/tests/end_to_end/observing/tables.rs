//! Each table that clients can fill has a cap, an expiry and a metric.

use super::*;

fn entries(table: &str) -> String {
    format!("table_entries{{table=\"{table}\"}}")
}

fn fill(node: &Node, table: &str) -> f64 {
    node.metrics().get(&format!("table_fill_ratio{{table=\"{table}\"}}")).unwrap()
}

#[test]
fn a_flood_of_single_use_producers_is_capped_and_a_steady_one_keeps_its_protection() {
    const CAP: f64 = 20_000.0;
    on_one_node(|node| {
        let mut client = node.set("core.count", 1).start().client();
        let topic = client.new_topic(1, &[]);
        let (steady, batch) = (client.new_producer_id(), Batch::of(["x"]));
        for round in 0..21 {
            let own = batch.clone().sent_by(steady, 0, round);
            let offset = client.append(&topic, 0, &own);
            for part in 0..10 {
                let (mut wire, first) =
                    (Vec::new(), 1_000_000 + i64::from(round * 1000 + part * 100));
                let pending = Vec::from_iter((first..first + 100).map(|id| {
                    let records = batch.clone().sent_by(id, 0, 0).encode();
                    client.encode(12, &topic.produce([(0, records)]), &mut wire)
                }));
                client.write(&wire);
                for pending in pending {
                    assert_eq!(only(produced(client.receive(pending))).error_code, NONE);
                }
            }
            assert_eq!(client.append(&topic, 0, &own), offset, "a retry was appended again");
        }

        let known = node.metrics().get(&entries("producers")).unwrap();
        assert!((CAP * 0.75..=CAP).contains(&known), "{known}");
        assert_eq!(fill(node, "producers"), known / CAP);
        node.stop().set("producer.id.expiration.ms", 1).start();
        node.await_metric(&entries("producers"), 0);
    });
}

#[test]
fn single_use_groups_are_refused_at_the_cap_and_expire() {
    on_one_node(|node| {
        node.with_quick_groups().set("offsets.topic.num.partitions", 1);
        node.set("offsets.topic.max.groups", 5).set("offsets.retention.check.interval.ms", HOUR_MS);
        let topic = node.start().client().new_topic(1, &[]);
        let short_lived =
            |group: &str| commit_request(group, &topic, 0, 0).with_retention_time_ms(1);
        let steady = commit_request("steady", &topic, 0, 0);
        commit(&[node], &steady);

        let codes = (0..6).map(|group| commit(&[node], &short_lived(&group.to_string())).1);

        assert_eq!(Vec::from_iter(codes), [0, 0, 0, 0, POLICY_VIOLATION, POLICY_VIOLATION]);
        assert_eq!((commit(&[node], &steady).1, fill(node, "groups")), (NONE, 1.0));
        node.stop().set("offsets.retention.check.interval.ms", 20).start();
        assert_eq!(commit(&[node], &steady).1, NONE);
        node.await_metric(&entries("groups"), 1);
        assert_eq!(commit(&[node], &short_lived("new")).1, NONE);
    });
}

#[test]
fn transactional_ids_are_refused_at_the_cap_and_expire() {
    fn init(node: &Node, id: &str) -> i16 {
        let find = FindCoordinatorRequest::default().with_key_type(1).with_key(text(id));
        let init = init_producer_id().with_transactional_id(Some(TransactionalId(text(id))));
        let (mut client, mut code) = (node.client(), NONE);
        wait_until("the coordinator decides", || {
            client.call(3, &find);
            code = client.call(5, &init).error_code;
            !NOT_YET.contains(&code)
        });
        code
    }
    on_one_node(|node| {
        node.set("transaction.state.log.num.partitions", 1).set("transaction.state.log.min.isr", 1);
        node.set("transaction.state.max.bytes", 1024).start();

        let codes = ["a", "b", "c", "d", "a"].map(|id| init(node, id));

        assert_eq!(codes, [NONE, NONE, NONE, POLICY_VIOLATION, NONE]);
        assert_eq!(node.metrics().get(&entries("transactional_ids")), Some(3.0));
        assert!(fill(node, "transactional_ids") > 0.85);
        node.stop().set("transactional.id.expiration.ms", 1);
        node.set("transaction.remove.expired.transaction.cleanup.interval.ms", 20).start();
        wait_until("there is room again", || init(node, "e") == NONE);
        node.await_metric(&entries("transactional_ids"), 0);
    });
}

#[test]
fn fetch_sessions_are_withheld_at_the_cap_and_end_with_an_idle_connection() {
    on_one_node(|node| {
        node.set("max.incremental.fetch.session.cache.slots", 2).start();
        let open = node.client().new_topic(1, &[]).fetch([(0, 0)]).with_session_epoch(0);
        let mut clients = [(); 3].map(|()| node.client());

        let got = clients.each_mut().map(|client| client.call(12, &open).session_id != 0);

        assert_eq!((got, fill(node, "fetch_sessions")), ([true, true, false], 1.0));
        drop(clients);
        node.await_metric(&entries("fetch_sessions"), 0);

        node.stop().set("connections.max.idle.ms", 300).start();
        let mut silent = None;
        wait_until("a session is open", || {
            let client = silent.insert(node.client());
            client.try_call(12, &open).is_ok_and(|reply| reply.session_id != 0)
        });
        node.await_metric(&entries("fetch_sessions"), 0);
    });
}
