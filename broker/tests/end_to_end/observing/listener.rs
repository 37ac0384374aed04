//! The admin port: who holds it, what it says about health, and clients that misbehave.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::harness::*;

fn await_health(node: &Node, path: &str, status: u16, reason: &str) {
    wait_until(&format!("{path} says {status} {reason}"), || {
        node.try_get(path).is_ok_and(|reply| reply.0 == status && reply.1.contains(reason))
    });
}

#[test]
fn a_node_is_live_from_its_start_and_ready_once_it_has_a_quorum_and_serves() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Controller, Roles::Broker]);
    for id in [1, 3] {
        cluster[id].launch();
        await_health(&cluster[id], "/health/live", 200, "ok");
        await_health(&cluster[id], "/health/ready", 503, "starting");
        assert_eq!(cluster[id].metrics().get("node_ready"), Some(0.0));
    }

    cluster.start();
    for id in 1..=3 {
        await_health(&cluster[id], "/health/ready", 200, "ok");
        cluster[id].await_metric("quorum_voters_connected", 2);
        assert_eq!(cluster[id].metrics().all("disk_up{"), [1.0]);
        cluster[id].await_metric("cluster_brokers{state=\"active\"}", 1);
    }
    wait_until("all name the one node that says it is the active controller", || {
        let active = cluster.active_controller();
        (1..=3).map(|id| (id, cluster[id].metrics())).all(|(id, metrics)| {
            metrics.get("quorum_active_controller") == Some(active.into())
                && metrics.get("quorum_is_active_controller") == Some((id == active).into())
        })
    });

    cluster[2].kill();
    await_health(&cluster[1], "/health/ready", 503, "no controller");
    await_health(&cluster[1], "/health/live", 200, "ok");
    cluster[3].await_metric("quorum_active_controller", -1);
}

#[test]
fn a_chosen_port_must_be_free_and_well_formed_and_an_empty_one_is_none() {
    on_one_node(|node| {
        let holder = TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = holder.local_addr().unwrap().to_string();
        assert_mentions(&node.set("admin.listener", &taken).refusal(), &[&taken, "admin.listener"]);
        assert_mentions(
            &node.set("admin.listener", 9).refusal(),
            &["admin.listener=9", "host:port"],
        );

        assert!(!node.set("admin.listener", "").start().stop().log().contains("metrics"));
    });
}

/// Anything on this machine may hold the default port, so the test goes by the logs alone.
#[test]
fn two_nodes_start_on_one_host_without_an_admin_listener_of_their_own() {
    on_one_node(|first| {
        let mut second = Node::new(Shape::ANY);
        let logs = [first, &mut second].map(|node| node.unset("admin.listener").start().log());

        assert!(logs.iter().all(|log| log.contains("127.0.0.1:9644") && !log.contains("ERROR")));
        assert!(logs.iter().any(|log| log.contains("an admin.listener of its own")), "{logs:?}");
    });
}

#[test]
fn idle_slow_and_odd_clients_keep_nobody_from_an_answer() {
    on_both_engines(|node| {
        let address = node.start().admin_address();
        let dawdlers = (0..40).map(|_| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            stream.write_all(b"GET /metrics HTTP/1.1\r\nX: ").unwrap();
            stream
        });
        let mut dawdlers: Vec<_> = dawdlers.collect();
        for _ in 0..20 {
            TcpStream::connect(address).unwrap().write_all(b"GET /metrics HTTP/1.0\n\n").unwrap();
        }

        assert_eq!(node.try_get("/health/ready").unwrap(), (200, "ok\n".to_owned()));
        let status = |request: &[u8]| http(address, request).unwrap().0;
        assert_eq!(status(b"\x16\x03\x01\x02\x00"), 400);
        assert_eq!(status(b"GET /nothing HTTP/1.1\r\n\r\n"), 404);
        assert_eq!(status(b"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"), 405);
        assert_eq!(http(address, b"HEAD /metrics HTTP/1.1\r\n\r\n").unwrap(), (200, String::new()));
        // Those that were not pushed out run out of time.
        for dawdler in &mut dawdlers {
            let end = dawdler.read(&mut [0]).map_err(|error| error.kind());
            assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
        }
        node.client().assert_is_served();
        node.stop();
    });
}
