//! Kafka Connect in distributed mode, with Corelane holding its group and its three topics.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use super::*;

/// Gives the status and the body.
fn rest(worker: SocketAddr, request: &str, body: &str) -> io::Result<(u16, String)> {
    let mut socket = TcpStream::connect(worker)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    socket.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    let (head, body) = reply.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned()))
}

#[test]
fn connect_copies_a_file_exactly_once_and_a_new_worker_resumes_after_a_crash() {
    let mut cluster = Cluster::of_three();
    cluster.set("offsets.topic.num.partitions", 2).set("transaction.state.log.num.partitions", 2);
    cluster.set("group.initial.rebalance.delay.ms", 0).start();
    let (dir, port) = (cluster[1].dir(), Port::reserve());
    let [properties, input, output] = ["worker.properties", "in", "out"].map(|name| dir.join(name));
    let settings = format!(
        "bootstrap.servers={}
         listeners=http://{}
         group.id=connect
         config.storage.topic=connect-configs
         offset.storage.topic=connect-offsets
         offset.storage.partitions=2
         status.storage.topic=connect-status
         status.storage.partitions=2
         key.converter=org.apache.kafka.connect.storage.StringConverter
         value.converter=org.apache.kafka.connect.storage.StringConverter
         exactly.once.source.support=enabled
         consumer.isolation.level=read_committed
         consumer.group.instance.id=sink
         session.timeout.ms=6000
         heartbeat.interval.ms=500
         scheduled.rebalance.max.delay.ms=0
         offset.flush.interval.ms=500
         plugin.discovery=service_load",
        cluster.servers(),
        port.address(),
    );
    fs::write(&properties, settings).unwrap();
    let start_worker = || {
        let main = "org.apache.kafka.connect.cli.ConnectDistributed";
        Standalone::java(main, properties.to_str().unwrap())
    };
    // A sink may write a line again after a crash.
    let has_copied = |lines: &str| {
        let copy = fs::read_to_string(&output).unwrap_or_default();
        copy.ends_with('\n') && copy.lines().collect::<BTreeSet<_>>() == lines.lines().collect()
    };
    fs::write(&input, "a\nb\nc\n").unwrap();

    let mut worker = start_worker();
    let source = json!({
        "connector.class": "FileStreamSource", "file": input, "topic": "lines",
        "exactly.once.support": "required",
        "topic.creation.default.partitions": 1, "topic.creation.default.replication.factor": 3,
    });
    let sink = json!({ "connector.class": "FileStreamSink", "file": output, "topics": "lines" });
    for (name, config) in [("source", source), ("sink", sink)] {
        await_server("the connector is created", &mut worker, || {
            let request = format!("PUT /connectors/{name}/config");
            let reply = rest(port.address(), &request, &config.to_string());
            reply.is_ok_and(|(status, body)| {
                assert_ne!(status, 400, "{body}");
                status < 300
            })
        });
    }
    await_server("the first lines are copied", &mut worker, || has_copied("a\nb\nc\n"));

    drop(worker);
    let all = "a\nb\nc\nd\ne\n";
    fs::write(&input, all).unwrap();
    let mut worker = start_worker();

    await_server("the other lines are copied", &mut worker, || has_copied(all));
    await_server("both tasks are said to run", &mut worker, || {
        let reply = rest(port.address(), "GET /connectors?expand=status", "").unwrap_or_default();
        let all: Value = serde_json::from_str(&reply.1).unwrap_or_default();
        ["source", "sink"].iter().all(|name| all[name]["status"]["tasks"][0]["state"] == "RUNNING")
    });
    drop(worker);
    let read = "--topic lines --partition 0 --offset earliest --max-messages 5 \
                --isolation-level read_committed";
    assert_eq!(console_consumer(&format!("--bootstrap-server {} {read}", cluster.servers())), all);
}
