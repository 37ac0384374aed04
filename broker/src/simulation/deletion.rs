//! An administrator who deletes records, and checks that they stay deleted.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{ErrorCode, messages::delete_records::*};

use super::{
    client::{Client, PartitionKey},
    consumer::{EARLIEST, LATEST, list_offset},
    history::Event,
    producer::PASSING_ERRORS,
    stage::Stage,
    topics::pick,
};

/// Works on the topics that have retention, and deletes up to offsets inside batches too.
pub(super) async fn delete_records(stage: Rc<Stage>) {
    let mut client = stage.client();
    while !stage.is_calm() {
        client.refresh().await;
        delete_some(&stage, &mut client).await;
        stage.rest(Duration::from_millis(1500)).await;
    }
}

async fn delete_some(stage: &Stage, client: &mut Client) -> Option<()> {
    // The requests name the topic, so they might reach a namesake.
    let plans = stage.topics.iter().filter(|plan| plan.has_retention && !plan.is_recreated);
    let (leader, led) = client.pick_leader(|key| plans.clone().any(|it| key.topic == it.name))?;
    let ((key, _), since) = (pick(&mut client.rng, &led), stage.io.now());
    let start = list_offset(client, &key, EARLIEST).await?;
    stage.record(&key, since, Event::Start { offset: start });
    let end = list_offset(client, &key, LATEST).await?;
    let offset = client.rng.i64(start.min(end)..=end);
    let answer = delete_before(client, leader, &key, offset).await?;
    match answer.error_code {
        ErrorCode::NONE => {
            assert!(answer.low_watermark >= offset, "{key:?}: {answer:?} for {offset}");
            stage.record(&key, since, Event::Deleted { before: offset });
        }
        // The log may have lost its end meanwhile, which the other checks judge.
        ErrorCode::OFFSET_OUT_OF_RANGE => {}
        code => assert!(PASSING_ERRORS.contains(&code), "{key:?}: {answer:?}"),
    }
    Some(())
}

pub(super) async fn delete_before(
    client: &mut Client,
    node: i32,
    key: &PartitionKey,
    offset: i64,
) -> Option<DeleteRecordsPartitionResult> {
    let partitions = vec![DeleteRecordsPartition { partition_index: key.index, offset }];
    let topics = vec![DeleteRecordsTopic { name: key.topic.clone(), partitions }];
    let request = DeleteRecordsRequest { topics, timeout_ms: 1000 };
    client.call(node, request).await?.topics.pop()?.partitions.pop()
}
