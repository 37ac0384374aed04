//! A controller that was down while a SCRAM user was deleted.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use corelane_protocol::{
    Encoder, ErrorCode, frame,
    messages::{alter_user_scram_credentials::*, describe_cluster::DescribeClusterRequest},
};
use ring::pbkdf2;

use crate::{
    config::Config,
    simulation::{
        cluster::{CONTROLLER_PORT, Shape, host_name},
        scenario::{Run, Scenario},
        topics::TopicPlan,
    },
    transport::{Plane, Stream, Transport},
};

const PASSWORD: &str = "secret";
const SHA_256: i8 = 1;
const LISTENERS: &str = "\
    listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
    sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256";
const NODES_LOGIN: &str = "\
    sasl.mechanism.controller.protocol=PLAIN
    sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
        username=node password=secret user_node=secret;";

fn creation(user: &str) -> ScramCredentialUpsertion {
    let (salt, mut salted) = (Bytes::from_static(b"salt"), vec![0; 32]);
    let rounds = NonZeroU32::new(4096).unwrap();
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, PASSWORD.as_bytes(), &mut salted);
    let (name, salted_password) = (user.into(), salted.into());
    ScramCredentialUpsertion { name, mechanism: SHA_256, iterations: 4096, salt, salted_password }
}

impl Run {
    async fn alter_users(&self, request: AlterUserScramCredentialsRequest) {
        let results = self.cluster.client().call(1, request).await.unwrap().results;
        assert!(results.iter().all(|it| it.error_code == ErrorCode::NONE), "{results:?}");
    }

    /// Logs in on the controller listener, and sends a request.
    async fn ask_as(&self, user: &str, node: i32) -> Stream {
        let settings = format!(
            "{}\n{LISTENERS}\nsasl.mechanism.controller.protocol=SCRAM-SHA-256
             sasl.enabled.mechanisms=SCRAM-SHA-256
             sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
                 username={user} password={PASSWORD};",
            self.cluster.properties(node)
        );
        let (io, config) = (&self.stage.io, Arc::new(Config::from_text(&settings).unwrap()));
        let (transport, host) = (Transport::start(io, &config).await.unwrap(), host_name(node));
        let stream = transport.dial(io, Plane::Controllers, &host, CONTROLLER_PORT).await.unwrap();
        let (mut out, request) = (Encoder::new(), DescribeClusterRequest::default());
        frame::encode_request(&mut out, 1, "tool", 0, &request);
        stream.send(io, &mut vec![out.take().0], false).await.unwrap();
        stream
    }

    async fn is_answered(&self, stream: Stream) -> bool {
        let (received, _) = stream.recv(&self.stage.io, BytesMut::with_capacity(64)).await;
        received.is_ok_and(|count| count > 0)
    }
}

#[test]
fn a_controller_that_has_yet_to_catch_up_serves_no_deleted_user() {
    for shape in [Shape::combined(3), Shape::separate(1, 3)] {
        let mut scenario = Scenario::plain(0, shape, TopicPlan::plain("t", 1, 1));
        scenario.workloads.clear();
        scenario.settings.extend([LISTENERS, NODES_LOGIN].map(str::to_owned));
        scenario.run_with(async |run| {
            let (sim, mut others) = (&run.cluster.sim, run.cluster.shape.nodes());
            let node = others.pop().unwrap();
            let upsertions = vec![creation("kept"), creation("deleted")];
            run.alter_users(AlterUserScramCredentialsRequest { upsertions, deletions: vec![] })
                .await;
            run.sleep(Duration::from_secs(1)).await;
            run.stop(node).await;
            let deletion = ScramCredentialDeletion { name: "deleted".into(), mechanism: SHA_256 };
            let deletions = vec![deletion];
            run.alter_users(AlterUserScramCredentialsRequest { upsertions: vec![], deletions })
                .await;

            let (name, others) = (host_name(node), others.into_iter().map(host_name));
            others.clone().for_each(|other| sim.block_link(&other, &name));
            run.cluster.start(node);
            run.sleep(Duration::from_millis(500)).await;
            let (kept, deleted) =
                (run.ask_as("kept", node).await, run.ask_as("deleted", node).await);
            others.for_each(|other| sim.heal_link(&other, &name));

            assert!(run.is_answered(kept).await);
            assert!(!run.is_answered(deleted).await);
        });
    }
}
