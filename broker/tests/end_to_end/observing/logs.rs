//! The log's formats, levels and destinations.

use std::fs;

use serde_json::Value;

use crate::harness::*;

/// The node logs why it closes this connection.
fn send_nonsense(node: &Node) {
    let mut client = node.client();
    client.write(&(-1_i32).to_be_bytes());
    assert!(client.is_closed());
}

#[test]
fn in_json_every_line_is_an_object_from_the_first_warning_on() {
    on_one_node(|node| {
        node.set("logging.format", "JSON").set("odd\"\nkey", 1).start();
        send_nonsense(node);

        let log = node.stop().log();
        let lines: Vec<Value> = log.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        let find = |part| lines.iter().find(|it| it["message"].as_str().unwrap().contains(part));
        assert_eq!(find("odd").unwrap()["level"], "WARN");
        assert_eq!(find("closing the connection").unwrap()["logger"], "connection");
        assert_eq!(find("listening on").unwrap()["cores"], 2);
    });
}

#[test]
fn a_logger_with_a_level_of_its_own_does_not_follow_root() {
    on_one_node(|node| {
        node.set("logging.levels", "root=error, connection=info").start();
        send_nonsense(node);

        let log = node.stop().log();
        assert_mentions(only(log.lines()), &["INFO connection: closing the connection"]);
    });
}

#[test]
fn bad_log_settings_stop_the_start_and_say_what_is_allowed() {
    on_one_node(|node| {
        let refusal = node.set("logging.levels", "kafka.log=debug").refusal();
        assert_mentions(&refusal, &["logging.levels", "no logger \"kafka.log\"", "replication"]);

        let file = node.dir().join("missing/audit.log");
        node.unset("logging.levels").set("logging.audit.file", file.display());
        assert_mentions(&node.refusal(), &["missing/audit.log", "logging.audit.file"]);
    });
}

#[test]
fn a_denial_is_one_line_of_the_audit_file_whatever_the_client_names_and_however_quiet_root_is() {
    on_one_node(|node| {
        let file = node.dir().join("audit.log");
        node.set(
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        );
        node.set("logging.audit.file", file.display()).set("logging.levels", "root=error").start();

        node.client().offer(&Topic::named("x\nforged"), 0, Batch::of(["a"]).encode());

        let audit = fs::read_to_string(file).unwrap();
        assert_mentions(only(audit.lines()), &["INFO audit: denied", "ANONYMOUS", "forged"]);
        assert_eq!(node.metrics().get("authorization_denials_total"), Some(1.0));
        assert_eq!(node.stop().log(), "");
    });
}

#[test]
fn a_node_whose_stderr_nobody_reads_keeps_serving_and_can_be_stopped() {
    on_one_node(|node| {
        node.run_under(&["sh", "-c", "mkfifo unread && exec \"$@\" 2<>unread", "sh"]).start();

        // Their lines are more than twice what a pipe holds.
        (0..1000).for_each(|_| send_nonsense(node));

        node.client().assert_is_served();
        node.stop();
    });
}
