//! An operator who keeps reserving cores, so that partitions move between them all the time.

use std::{rc::Rc, time::Duration};

use corelane_protocol::messages::incremental_alter_configs::*;

use super::{client::Client, stage::Stage, topics::pick};

const BROKER: i8 = 4;

pub(super) async fn shuffle_cores(stage: Rc<Stage>) {
    let mut client = stage.client();
    for pattern in [".*", "no-such-topic"].into_iter().cycle().take_while(|_| !stage.is_calm()) {
        let pattern = pick(&mut client.rng, &[pattern, pattern, pattern, ""]);
        set_for_all_brokers(&mut client, "core.0.topics", pattern).await;
        stage.rest(Duration::from_millis(1500)).await;
    }
}

/// One attempt.
pub(super) async fn set_for_all_brokers(client: &mut Client, key: &str, value: &str) {
    let configs =
        vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
    let resources =
        vec![AlterConfigsResource { resource_type: BROKER, resource_name: "".into(), configs }];
    client.call_any(IncrementalAlterConfigsRequest { resources, validate_only: false }).await;
}
