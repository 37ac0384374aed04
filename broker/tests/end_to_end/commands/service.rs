//! Starting under systemd, in a container, and from the sample settings.

use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use rustix::process::Signal;
use tempfile::TempDir;

use super::complaint;
use crate::harness::*;

#[test]
fn a_node_takes_the_apache_images_variables_and_tells_systemd_when_it_serves() {
    let (dir, port) = (TempDir::new().unwrap(), Port::reserve());
    let manager = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let next_state = || {
        let mut state = [0; 64];
        let len = manager.recv(&mut state).unwrap();
        String::from_utf8_lossy(&state[..len]).into_owned()
    };
    let mut start = corelane("start");
    start.arg("--environment").current_dir(&dir).env("NOTIFY_SOCKET", dir.path().join("notify"));
    start.env("KAFKA_LISTENERS", format!("PLAINTEXT://{}", port.address()));
    start.envs([
        ("KAFKA_NODE_ID", "42"),
        ("KAFKA_HEAP_OPTS", "-Xmx1G"),
        ("CLUSTER_ID", CLUSTER_ID),
    ]);
    start.env("KAFKA_ADMIN_LISTENER", "127.0.0.1:0");

    for _ in 0..2 {
        let mut node = Process::spawn(&[], &start, Stdio::null());
        assert_eq!(next_state(), "READY=1");
        let mut client = Client::try_connect(port.address()).unwrap();
        assert_eq!((client.broker_ids(), client.cluster_id()), (vec![42], CLUSTER_ID.to_owned()));
        node.signal(Signal::TERM);
        assert_eq!(next_state(), "STOPPING=1");
        assert!(node.wait().success());
        assert_mentions(&node.stderr(), &["KAFKA_HEAP_OPTS is ignored"]);
    }

    let other = "MkU3OEVBNTcwNTJENDM2Qg";
    assert_mentions(&complaint(start.env("CLUSTER_ID", other)), &[CLUSTER_ID, other]);
    assert_mentions(
        &complaint(start.env("KAFKA_NUM_PARTITIONS", "many")),
        &["KAFKA_NUM_PARTITIONS"],
    );
}
