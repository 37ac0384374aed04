//! What the settings of single cores do.

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::harness::settings::*;
use crate::harness::*;

/// Has strace list the calls. The fault is for one that never comes.
fn trace<'a>(node: &'a mut Node, calls: &str) -> &'a mut Node {
    node.inject(calls, "error=EINVAL:when=65535")
}

#[test]
fn one_core_gets_its_own_cpu_and_ring_size() {
    on_one_node(|node| {
        let allowed = sched_getaffinity(None).unwrap();
        let first_cpu = (0..CpuSet::MAX_CPU).find(|cpu| allowed.is_set(*cpu)).unwrap();
        node.set("core.1.cpu", first_cpu)
            .set("core.ring.entries", 32)
            .set("core.1.ring.entries", 500);
        trace(node, "io_uring_setup").start().stop();

        assert_mentions(&node.log(), &[&format!("core-1 runs on CPU {first_cpu}")]);
        if host_allows_io_uring() {
            assert_mentions(&node.traced_calls(), &["io_uring_setup(32,", "io_uring_setup(512,"]);
        }
    });
}

#[test]
fn only_sound_values_of_settings_that_can_change_are_taken_while_running() {
    on_one_node(|node| {
        let (mut client, id) = (node.start().client(), NODE_ID.to_string());
        let this_broker = (BROKER, id.as_str());
        for (key, value, said) in [
            ("core.1.cpu", "0", "restart"),
            ("core.ring.entries", "64", "restart"),
            ("core.1.spin.us", "-5", "core.1.spin.us"),
            ("core.1.topics", "(", "regular expression"),
            ("core.one.background.share", "0.5", "names no core"),
        ] {
            let (code, message) = client.try_edit(this_broker, &[(SET, key, value)]);
            assert_ne!(code, NONE, "{key}");
            assert_mentions(&message, &[said]);
        }

        client.edit(this_broker, &[(SET, "core.1.background.share", "0.5")]);
        let described = client.value_and_source(this_broker, "core.1.background.share");
        assert_eq!(described, ("0.5".to_owned(), FROM_THIS_BROKER));
    });
}

#[test]
fn one_core_can_be_told_to_spin_while_running() {
    on_both_engines(|node| {
        let mut client = node.start().client();
        let spun = |core| {
            node.metrics().get(&format!("core_spin_seconds_total{{core=\"{core}\"}}")).unwrap()
        };
        assert_eq!(spun(1), 0.0);

        client.edit(ALL_BROKERS, &[(SET, "core.1.spin.us", "20000")]);

        wait_until("it spins", || spun(1) > 0.0);
        assert_eq!(spun(0), 0.0);
    });
}

#[test]
fn a_stall_is_logged_with_the_request_that_caused_it() {
    on_one_node(|node| {
        let mut client = node.inject("sendfile", "delay_exit=200000").start().client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::filler(100_000));

        wait_until("the stall is logged", || {
            client.fetch(&topic, 0, 0);
            node.log().lines().any(|line| line.contains("stalled") && line.contains("in FETCH"))
        });
        assert!(node.metrics().all("core_stalls_total").iter().sum::<f64>() > 0.0);
    });
}

#[test]
fn no_file_is_opened_for_direct_io_so_any_file_system_will_do() {
    on_one_node(|node| {
        let mut client = trace(node, "openat").start().client();
        let topic = client.new_topic(1, &[("flush.messages", "1")]);
        client.append(&topic, 0, &Batch::of(["small"]));
        client.append(&topic, 0, &Batch::filler(600_000));

        let calls = node.stop().traced_calls();
        assert_mentions(&calls, &[".journal", "00000000000000000000.log"]);
        assert!(!calls.replace("O_DIRECTORY", "").contains("O_DIRECT"));
    });
}
