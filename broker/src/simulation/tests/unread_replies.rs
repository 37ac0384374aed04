//! Clients that ask for large replies and do not read them.

use std::time::Duration;

use corelane_protocol::messages::metadata::MetadataRequest;

use crate::simulation::{
    admin::create_topic,
    cluster::{Cluster, Shape},
    connection::Connection,
    topics::TopicPlan,
};

/// Their replies are more than a socket's buffers take.
const PIPELINED: usize = 8;

#[test]
fn large_replies_wait_for_memory_until_the_clients_that_hold_it_are_closed() {
    let cluster = Cluster::new(0, Shape::combined(1), "core.count=1\ncore.memory.bytes=1048576");
    let (io, mut client) = (cluster.sim.io(), cluster.client());
    let listing = |topics| MetadataRequest { topics, ..Default::default() };
    cluster.sim.run(async {
        let plan = TopicPlan { partitions: 3000, ..TopicPlan::plain("wide", 1, 1) };
        create_topic(&mut client, &plan).await;
        let mut deaf = Vec::new();
        for _ in 0..10 {
            let mut connection = Connection::open(&io, 1).await.unwrap();
            for _ in 0..PIPELINED {
                connection.send(&listing(None)).await.unwrap();
            }
            deaf.push(connection);
        }
        io.sleep(Duration::from_secs(1)).await;

        assert!(client.call(1, listing(Some(Vec::new()))).await.is_some(), "a small reply passes");
        assert!(client.call(1, listing(None)).await.is_none(), "a large one waits");

        io.sleep(Duration::from_secs(30)).await;
        let reply = client.call(1, listing(None)).await.expect("there is room again");
        assert_eq!(reply.topics[0].partitions.len(), 3000);
        let mut closed = 0;
        for connection in &mut deaf {
            for _ in 0..PIPELINED {
                if connection.receive::<MetadataRequest>().await.is_none() {
                    closed += 1;
                    break;
                }
            }
        }
        assert!((1..deaf.len()).contains(&closed), "{closed} were closed");
    });
}
