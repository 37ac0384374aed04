//! What a real node cannot be made to show: a stuck core, and the default port coming free.

use std::{future::pending, sync::Arc, time::Duration};

use bytes::BytesMut;

use super::Admin;
use crate::{
    config::Config,
    platform::{Io, sim::Sim},
    shard::Cores,
};

async fn get(io: &Io, host: &str, path: &str) -> Option<String> {
    let socket = io.connect(host, 9644).await.ok()?;
    let request = format!("GET {path} HTTP/1.0\r\n\r\n");
    io.send(&socket, &mut vec![request.into()], false).await.ok()?;
    let mut reply = BytesMut::new();
    loop {
        let count;
        (count, reply) = io.recv(&socket, reply).await;
        if count.ok()? == 0 {
            return String::from_utf8(reply.to_vec()).ok();
        }
    }
}

#[test]
fn a_core_that_does_not_answer_fails_both_health_checks_and_is_named_in_the_metrics() {
    let sim = Sim::new(1);
    sim.host("node").start(async |io| {
        let config = Arc::new(Config::from_text("admin.listener=:9644").unwrap());
        let (mailbox, _unread) = io.mailbox();
        Admin::start(&io, &config).await.unwrap().watch_cores(&Cores::new(vec![mailbox]));
        pending::<()>().await;
    });
    sim.run(async {
        sim.sleep(Duration::from_secs(1)).await;
        for path in ["/health/live", "/health/ready"] {
            let reply = get(&sim.io(), "node", path).await.unwrap();
            assert!(reply.contains(" 503 ") && reply.contains("core 0 does not"), "{reply}");
        }
        let page = get(&sim.io(), "node", "/metrics").await.unwrap();
        assert!(page.contains("\ncorelane_core_up{core=\"0\"} 0\n"), "{page}");
    });
}

#[test]
fn a_node_takes_the_default_port_once_its_holder_has_left() {
    let sim = Sim::new(2);
    sim.host("node").start(async |io| {
        let holder = io.listen("", 9644).await.unwrap();
        Admin::start(&io, &Arc::new(Config::from_text("").unwrap())).await.unwrap();
        io.sleep(Duration::from_secs(10)).await;
        drop(holder);
        pending::<()>().await;
    });
    sim.run(async {
        sim.sleep(Duration::from_secs(20)).await;
        assert!(get(&sim.io(), "node", "/health/live").await.unwrap().contains(" 200 "));
    });
}
