//! Starting, refusing to start, and stopping.

use std::fs;
use std::net::TcpListener;

use kafka_protocol::messages::MetadataRequest;
use rustix::process::Signal;

use crate::harness::*;

fn assert_stores_and_serves(node: &Node) {
    let mut client = node.client();
    let topic = client.new_topic(1, &[]);
    client.append(&topic, 0, &Batch::of(["hello"]));
    assert_eq!(values(&client.read_all(&topic, 0)), ["hello"]);
}

fn add_to_file(node: &Node, lines: &str) {
    let properties = fs::read_to_string(node.properties_file()).unwrap();
    fs::write(node.properties_file(), properties + lines).unwrap();
}

fn warnings_about(node: &Node, subject: &str) -> Vec<String> {
    let is_match = |line: &&str| line.contains("WARN") && line.contains(subject);
    node.log().lines().filter(is_match).map(str::to_owned).collect()
}

/// Asserts that the node refuses to start and leaves its data folder as it was.
fn refusal_without_a_trace(node: &mut Node) -> String {
    let before = snapshot(&node.data_dir());
    let said = node.refusal();
    assert!(snapshot(&node.data_dir()) == before, "the folder was changed");
    said
}

#[test]
fn without_a_file_one_node_runs_and_keeps_its_data_in_the_working_directory() {
    on_one_node(|node| {
        fs::remove_file(node.properties_file()).unwrap();
        let listener = format!("PLAINTEXT://{}", node.address());
        node.unset("core.count").unset("io.engine").set("listeners", listener).start();

        assert_stores_and_serves(node);
        let meta = fs::read_to_string(node.dir().join("corelane-data/meta.properties")).unwrap();
        let cluster_id = node.client().call(12, &MetadataRequest::default()).cluster_id.unwrap();
        assert_mentions(&meta, &["version=1", "node.id=", "directory.id=", &cluster_id]);
    });
}

#[test]
fn the_log_names_the_address_the_cores_and_the_engine() {
    for engine in ["epoll", "uring"].into_iter().take(1 + usize::from(host_allows_io_uring())) {
        on_one_node(|node| {
            let log = node.set("io.engine", engine).start().stop().log();
            assert_mentions(
                &log.to_lowercase(),
                &[&node.address().to_string(), "cores", "cpu", engine],
            );
            // A busy machine may stall any core.
            let mut lines = log.lines().filter(|line| !line.contains("stalled"));
            assert!(lines.all(|line| !line.contains("WARN") && !line.contains("ERROR")), "{log}");
        });
    }
}

#[test]
fn a_file_in_full_properties_syntax_without_roles_or_quorum_starts_a_combined_node() {
    on_one_node(|node| {
        let port = node.address().port();
        let properties = format!(
            "! a comment\r\nbroker.id : 12\n  listeners = PLAINTEXT://127.0.0.1\\\n     :{port}\n\
             # another\nlog.dirs d\\u0061ta\nnum.partitions=9\n"
        );
        fs::write(node.properties_file(), properties).unwrap();
        let mut client = node.set("num.partitions", 2).start().client();

        let topic = Topic::unknown();
        assert_eq!(only(client.call(12, &topic.metadata()).brokers).node_id.0, 12);
        wait_until("the override shows", || client.describe(&topic).partitions.len() == 2);
        assert!(node.data_dir().join("meta.properties").is_file());
    });
}

#[test]
fn each_key_that_is_not_used_gets_one_warning_with_the_key_that_was_meant() {
    on_one_node(|node| {
        let keys = [
            ("num.io.threads", ""),
            ("utterly.unheard.of", ""),
            ("num.partitons", "num.partitions"),
            ("segment.ms", "log.roll.ms"),
            ("segment.size", "log.segment.bytes"),
            ("replication.factor", "default.replication.factor"),
        ];
        add_to_file(node, &keys.map(|(key, _)| format!("{key}=3\n")).concat());
        node.start();
        for (key, meant) in keys {
            assert_mentions(&only(warnings_about(node, key)), &[meant]);
        }
    });
}

#[test]
fn a_zookeeper_address_gets_an_explanation() {
    on_one_node(|node| {
        let nobody = Port::reserve();
        node.set("zookeeper.connect", nobody.address()).launch();
        wait_until("it is explained", || node.log().contains("ZooKeeper"));
        assert_mentions(&node.log(), &["zookeeper.connect"]);
    });
}

#[test]
fn a_bad_value_is_refused_with_its_file_line_key_and_what_is_allowed() {
    for (line, key, allowed) in [
        ("log.message.timestamp.type=Lunch", "log.message.timestamp.type", "LogAppendTime"),
        ("log.segment.bytes=12", "log.segment.bytes", "1048576"),
        ("auto.create.topics.enable=maybe", "auto.create.topics.enable", "true"),
    ] {
        on_one_node(|node| {
            fs::write(
                node.properties_file(),
                format!("listeners=PLAINTEXT://{}\n\n{line}\n", node.address()),
            )
            .unwrap();
            assert_mentions(&node.refusal(), &["server.properties, line 3", key, allowed]);
        });
    }
}

#[test]
fn settings_that_cannot_work_are_refused_by_name_before_anything_is_written() {
    for (key, value, also) in [
        ("process.roles", "broker", "controller.quorum"),
        ("advertised.listeners", "PLAINTEXT://0.0.0.0:1", "0.0.0.0"),
        ("io.engine", "steam", "epoll"),
        ("core.count", "0", "1"),
        ("core.cpus", "5-2", "5-2"),
    ] {
        on_one_node(|node| {
            let properties =
                format!("node.id=1\nlisteners=PLAINTEXT://{}\nlog.dirs=data\n", node.address());
            fs::write(node.properties_file(), properties).unwrap();
            assert_mentions(&node.set(key, value).refusal(), &[key, also]);
            assert!(!node.data_dir().exists());
        });
    }
}

#[test]
fn a_port_in_use_is_refused() {
    on_one_node(|node| {
        fs::create_dir(node.data_dir()).unwrap();
        let _squatter = TcpListener::bind(node.address()).unwrap();
        let said = refusal_without_a_trace(node);
        assert_mentions(&said, &[&node.address().port().to_string(), "in use", "listeners"]);
    });
}

#[test]
fn a_port_that_a_killed_node_has_yet_to_give_up_is_waited_for() {
    on_one_node(|node| {
        assert_stores_and_serves(node.inject("bind", "error=EADDRINUSE:when=1..3").start())
    });
}

#[test]
fn a_folder_that_another_node_holds_is_refused() {
    on_one_node(|holder| {
        let dir = holder.start().data_dir().display().to_string();
        on_one_node(|second| {
            assert_mentions(&second.set("log.dirs", &dir).refusal(), &[&dir, "lock"])
        });
        assert_stores_and_serves(holder);
    });
}

#[test]
fn a_folder_of_another_node_id_is_refused_untouched() {
    on_one_node(|node| {
        assert_stores_and_serves(node.start());
        let properties = fs::read_to_string(node.stop().properties_file()).unwrap();
        fs::write(node.properties_file(), properties.replace("id=7", "id=8").replace("=7@", "=8@"))
            .unwrap();
        assert_mentions(&refusal_without_a_trace(node), &["node.id=7"]);
    });
}

#[test]
fn a_folder_formatted_by_apache_kafka_is_refused_untouched() {
    on_one_node(|node| {
        node.format_with_kafka();
        let said = refusal_without_a_trace(node);
        assert_mentions(&said, &["Apache Kafka", node.data_dir().to_str().unwrap()]);
    });
}

#[test]
fn files_and_folders_of_others_are_left_alone() {
    on_one_node(|node| {
        node.start().stop();
        let strangers = ["notes.txt", "lost+found/1", "backup-0/00000000000000000000.log"];
        let strangers = strangers.map(|name| node.data_dir().join(name));
        for file in &strangers {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "mine").unwrap();
        }
        assert_stores_and_serves(node.start());
        node.kill().start().stop();
        assert!(strangers.iter().all(|file| fs::read(file).is_ok_and(|it| it == b"mine")));
    });
}

#[test]
fn auto_falls_back_to_epoll_with_one_warning_where_io_uring_is_forbidden() {
    for fault in ["error=EPERM", "error=ENOSYS", "error=ENOMEM"] {
        on_one_node(|node| {
            assert_stores_and_serves(node.inject("io_uring_setup", fault).start());
            assert_mentions(&only(warnings_about(node, "io_uring")), &["epoll"]);
            node.stop();
        });
    }
}

#[test]
fn uring_is_refused_where_it_is_forbidden() {
    on_one_node(|node| {
        node.inject("io_uring_setup", "error=EPERM").set("io.engine", "uring");
        assert_mentions(&node.refusal(), &["io_uring", "io.engine"]);
    });
}

#[test]
fn a_node_needs_no_locked_memory() {
    on_one_node(|node| {
        // Root would ignore the limit.
        let as_root = ["setpriv", "--bounding-set=-ipc_lock", "prlimit", "--memlock=4096:4096"];
        let wrapper = if rustix::process::geteuid().is_root() { &as_root } else { &as_root[2..] };
        assert_stores_and_serves(node.run_under(wrapper).start());
        node.stop();
    });
}

#[test]
fn sigterm_and_sigint_end_the_node_cleanly_even_with_clients_waiting() {
    on_corelane_only(|node| {
        let topic = node.start().client().new_topic(1, &[]);
        for (offset, signal) in (0..).zip([Signal::TERM, Signal::INT]) {
            let (mut idle, mut waiting) = (node.client(), node.client());
            assert_eq!(idle.append(&topic, 0, &Batch::of(["kept"])), offset);
            let _ = waiting.send(12, &topic.fetch([(0, offset + 1)]).with_max_wait_ms(i32::MAX));

            assert_eq!(node.end_with(signal).code(), Some(0));
            assert_eq!(node.stored_batches(&topic).len() as i64, offset + 1);
            assert!(idle.is_closed());
            node.start();
        }
    });
}
