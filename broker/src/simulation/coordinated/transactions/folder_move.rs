//! A partition changes log folders while a write waits for the coordinator's word.

use std::time::Duration;

use corelane_protocol::ErrorCode;
use futures_util::future::join;

use super::{
    TOPIC,
    history::Write,
    step::{Action, Identity, Sender, Step},
};
use crate::simulation::{
    admin::create_topic,
    cluster::{Shape, host_name},
    log_dirs::move_replica,
    scenario::Scenario,
    seeds::for_each_seed,
    topics::TopicPlan,
};

/// Makes the coordinator's commit take much longer than a move.
const LINK_DELAY: Duration = Duration::from_millis(100);
const LINKS: [(i32, i32); 2] = [(1, 2), (2, 1)];

#[test]
fn the_first_write_of_a_transaction_outlives_a_move() {
    for_each_seed(0..1, |seed| {
        let mut scenario =
            Scenario::plain(seed, Shape::separate(2, 1), TopicPlan::plain("t", 1, 1));
        scenario.workloads.clear();
        let settings = [
            "log.dirs=/data,/more",
            "transaction.state.log.replication.factor=2",
            "transaction.state.log.num.partitions=1",
        ];
        scenario.settings.extend(settings.map(str::to_owned));
        scenario.run_with(async |run| {
            let (sim, mut admin) = (&run.cluster.sim, run.cluster.client());
            create_topic(&mut admin, &TopicPlan::plain(TOPIC, 1, 1)).await;
            let mut sender = Sender::new(&run.stage);
            let by = Identity { name: "writer".into(), id: -1, epoch: -1, is_v2: true };
            let mut step = Step { by, action: Action::Init { timeout_ms: 60_000 } };
            (step.by.id, step.by.epoch) = loop {
                match sender.send(&step).await.filter(|it| it.code == ErrorCode::NONE) {
                    Some(answer) => break answer.next.unwrap(),
                    None => admin.back_off().await,
                }
            };
            run.recover().await;
            sender.client.refresh().await;
            let mut known = sender.client.partitions.iter();
            let (key, info) = known.find(|(key, _)| key.topic == TOPIC).unwrap();
            let (key, leader) = (key.clone(), info.leader);
            for (from, to) in LINKS {
                sim.delay_link(&host_name(from), &host_name(to), LINK_DELAY);
            }

            let write = Write { transaction: 0, serial: 0 };
            step.action = Action::Produce { partition: 0, sequence: 0, write };
            let change_folders = async {
                for path in ["/data", "/more"] {
                    sim.sleep(LINK_DELAY / 2).await;
                    let code = move_replica(&mut admin, leader, &key, path).await;
                    assert_eq!(code, Some(ErrorCode::NONE));
                }
            };
            let (answer, ()) = join(sender.send(&step), change_folders).await;

            assert_eq!(answer.map(|answer| answer.code), Some(ErrorCode::NONE));
            for (from, to) in LINKS {
                sim.heal_link(&host_name(from), &host_name(to));
            }
        });
    });
}
