//! What the metrics say, and what is built on them.

use std::fs;
use std::path::Path;

use regex_lite::Regex;

use super::*;

#[test]
fn traffic_latency_errors_and_lag_match_what_clients_did() {
    on_both_engines(|node| {
        let mut client = node.with_quick_groups().start().client();
        let topic = client.create(&Topic::named("orders"), 4, &[]);
        let batch = Batch::of(["a", "b", "c"]);
        for index in [0, 1, 2, 3, 3] {
            client.append(&topic, index, &batch);
        }
        client.offer(&topic, 0, batch.encode_with_bad_crc());
        client.fetch(&topic, 3, 0);
        client.fetch(&topic, 3, 99);
        let odd_group = "a\"b\\c\nd} 1";
        for (index, offset) in [(0, 1), (1, 77), (2, -1), (3, 2)] {
            assert_eq!(commit(&[node], &commit_request(odd_group, &topic, index, offset)).1, NONE);
        }

        let (metrics, size) = (node.metrics(), batch.size() as f64);
        for (series, value) in [
            (r#"topic_records_in_total{topic="orders"}"#, 15.0),
            (r#"topic_bytes_in_total{topic="orders"}"#, 5.0 * size),
            (r#"topic_bytes_out_total{topic="orders"}"#, 2.0 * size),
            (r#"topic_size_bytes{topic="orders"}"#, 5.0 * size),
            (r#"partition_high_watermark{topic="orders",partition="3"}"#, 6.0),
            (r#"request_duration_seconds_count{api="Produce"}"#, 6.0),
            (r#"request_duration_seconds_bucket{api="Fetch",le="+Inf"}"#, 2.0),
            (r#"request_errors_total{api="Produce",error="CORRUPT_MESSAGE"}"#, 1.0),
            (r#"request_errors_total{api="Fetch",error="OFFSET_OUT_OF_RANGE"}"#, 1.0),
            (r#"group_lag_records{group="a\"b\\c\nd} 1",topic="orders"}"#, 6.0),
            (r#"groups{state="Empty"}"#, 1.0),
            ("leader_partitions", 8.0),
            ("under_replicated_partitions", 0.0),
            ("quorum_is_active_controller", 1.0),
            ("node_ready", 1.0),
        ] {
            assert_eq!(metrics.get(series), Some(value), "{series} in {metrics:#?}");
        }
        assert_eq!(metrics.all("core_up{"), [1.0; 4]);
        let disk = |name| metrics.get(&format!("{name}{{dir={:?}}}", node.data_dir())).unwrap();
        assert_eq!((disk("disk_up"), disk("disk_takes_records")), (1.0, 1.0));
        assert!(0.0 < disk("disk_free_bytes") && disk("disk_free_bytes") < disk("disk_size_bytes"));
        assert_eq!(metrics.all("group_partition_lag_records{"), [2.0, 0.0, 4.0]);
        assert!(metrics.all("core_hopped_requests_total{").iter().sum::<f64>() >= 3.0);
        assert!(metrics.all("core_busy_seconds_total{").iter().sum::<f64>() > 0.0);
        assert!(node.metrics_at("/metrics").all("partition_bytes").is_empty());

        client.delete(&topic);
        assert!(node.metrics().all(r#"topic_bytes_in_total{topic="orders""#).is_empty());
    });
}

#[test]
fn a_request_that_waits_is_counted_in_the_buckets_above_its_wait() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        client.call(12, &topic.fetch([(0, 0)]).with_max_wait_ms(70));

        let metrics = node.metrics();
        let of_fetch = |name, more| metrics.get(&format!("{name}{{api=\"Fetch\"{more}}}")).unwrap();
        assert_eq!(of_fetch("request_duration_seconds_bucket", ",le=\"0.065536\""), 0.0);
        let took = of_fetch("request_duration_seconds_sum", "");
        let in_last = of_fetch("request_duration_seconds_bucket", ",le=\"33.554432\"");
        assert!(took >= 0.07 && (in_last == 1.0) == (took < 33.554432), "{took} {in_last}");
        assert!(of_fetch("request_recent_duration_seconds", ",percentile=\"99\"") >= 0.07);
    });
}

#[test]
fn a_cluster_reports_lag_on_other_brokers_partitions_and_a_lost_replica() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of_three();
    cluster.set("offsets.topic.num.partitions", 1).start();
    let replicated = cluster.topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    cluster.await_in_sync(&replicated);
    let batch = Batch::of(["a", "b", "c"]);
    let nodes: Vec<_> = cluster.brokers().collect();
    // Whichever node coordinates the group, it has no replica of two of these.
    for holder in 1..=3 {
        let topic = cluster.topic_on(&[holder], &[]);
        cluster.append(&topic, 0, &batch);
        commit(&nodes, &commit_request("readers", &topic, 0, 1));
    }
    wait_until("one node reports each lag", || {
        let lags = nodes.iter().flat_map(|node| node.metrics().all("group_lag_records{"));
        lags.eq([2.0; 3])
    });

    cluster.append(&replicated, 0, &batch);
    let copied = format!("topic_replicated_bytes_total{{topic=\"{}\"}}", replicated.name);
    let lost = cluster.leader(&replicated, 0);
    cluster[lost % 3 + 1].await_metric(&copied, batch.size() as f64);
    cluster[lost].kill();

    let survivors = || cluster.brokers().filter(|node| node.is_up());
    let sum = |name| survivors().flat_map(|node| node.metrics().get(name)).sum::<f64>();
    wait_until("the new leaders count their partitions as short of a replica", || {
        sum("under_replicated_partitions") == 2.0 && sum("at_min_isr_partitions") >= 3.0
    });
    assert!(sum("leader_elections_total") >= 1.0 && sum("isr_shrinks_total") >= 1.0);
    assert_eq!(sum("unclean_leader_elections_total"), 0.0);
    cluster[lost % 3 + 1].await_metric("cluster_leaderless_partitions", 1);
    cluster[lost % 3 + 1].await_metric("cluster_brokers{state=\"fenced\"}", 1);
}

#[test]
fn a_core_serves_other_work_between_slices_of_a_scrape() {
    on_one_node(|node| {
        node.set("core.count", 1).set("log.retention.check.interval.ms", HOUR_MS).start();
        let request = create_topics(vec![Topic::unknown().creatable(1000, &[])]);
        node.client().call(7, &request);
        node.await_metric("replicas", 1000);

        let [first, second] = [(); 2].map(|()| node.metrics());

        let turns = |metrics: &Metrics| metrics.get("core_turns_total{core=\"0\"}").unwrap();
        assert_eq!(first.all("partition_info{").len(), 1000);
        assert!(turns(&second) - turns(&first) >= 8.0);
    });
}

#[test]
fn top_prints_a_screen_of_a_running_node_and_explains_a_missing_one() {
    on_one_node(|node| {
        let mut client = node.with_quick_groups().start().client();
        let topic = client.create(&Topic::named("orders"), 1, &[]);
        client.append(&topic, 0, &Batch::of(["a"; 123]));
        commit(&[node], &commit_request("billing", &topic, 0, 0));
        let mut top = corelane("top");
        top.arg(node.admin_address().to_string()).args(["--interval", "0.1"]);

        let screen = run(&top, "").stdout;

        assert_mentions(&screen, &["node 7", "controller", "orders-0", "billing", " 123 "]);
        node.stop();
        let failed = top.output().unwrap();
        assert!(!failed.status.success());
        assert_mentions(&String::from_utf8_lossy(&failed.stderr), &["admin.listener"]);
    });
}

#[test]
fn the_rules_the_dashboard_and_the_manual_name_only_metrics_that_are_served() {
    on_one_node(|node| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let named_in = |file| {
            let text = fs::read_to_string(root.join(file)).unwrap();
            let pattern = Regex::new(r"\b(?:corelane_(\w+)|(process_\w+))").unwrap();
            let names = pattern.captures_iter(&text).map(|it| it.extract::<1>().1[0].to_owned());
            let names: Vec<_> = names.collect();
            assert!(names.len() > 10, "{file} names few metrics");
            names
        };
        let is_in = |metrics: &Metrics, name: &String| {
            metrics.names.contains(name) || !metrics.all(&format!("{name}{{")).is_empty()
        };
        let (usual, detailed) = (node.start().metrics_at("/metrics"), node.metrics());

        for file in ["deploy/prometheus/alerts.yml", "deploy/grafana/corelane.json"] {
            named_in(file).iter().for_each(|it| assert!(is_in(&usual, it), "{it} in {file}"));
        }
        let documented = named_in("docs/monitoring.md");
        documented.iter().for_each(|it| assert!(is_in(&detailed, it), "{it} is not served"));
    });
}
