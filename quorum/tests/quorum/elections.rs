//! One partition on brokers 0, 1 and 2, with a minimum ISR of two. Broker 3 holds nothing.

use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch};
use corelane_quorum::*;

use crate::{
    decisions::{Controller, assigned},
    member, registration,
};

/// Leader, ISR, ELR and last known ELR.
type Roles = (i32, Vec<i32>, Vec<i32>, Vec<i32>);

fn partition() -> Controller {
    let mut controller = Controller::with_brokers(4);
    assert_eq!(controller.create(assigned(&[(0, &[0, 1, 2])])), ErrorCode::NONE);
    controller
}

fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

impl Controller {
    fn only_topic(&self) -> &Topic {
        self.node.image().topics().next().unwrap()
    }

    fn state(&self) -> PartitionState {
        self.only_topic().partition(0).unwrap().clone()
    }

    fn name(&self) -> PartitionName {
        PartitionName { topic: self.only_topic().name.to_string(), index: 0 }
    }

    fn roles(&self) -> Roles {
        let PartitionState { leader, isr, elr, last_known_elr, .. } = self.state();
        (leader.map_or(-1, |id| id.0), ids(&isr), ids(&elr), ids(&last_known_elr))
    }

    fn epoch_of(&self, id: i32) -> i64 {
        self.node.image().broker(BrokerId(id)).unwrap().epoch
    }

    fn shift(&mut self, transition: Transition, brokers: &[i32]) {
        for &id in brokers {
            let (broker, broker_epoch) = (BrokerId(id), self.epoch_of(id));
            assert_eq!(
                self.ask(Request::ChangeBroker { broker, broker_epoch, transition }),
                Reply::Done
            );
        }
    }

    fn restart(&mut self, id: i32, may_have_lost_data: bool) {
        let incarnation = self.node.image().version() as u8;
        let Request::RegisterBroker(new) = registration(id, incarnation, None) else {
            unreachable!()
        };
        self.ask(Request::RegisterBroker(Registration {
            may_have_lost_data,
            skips_fence: false,
            ..new
        }));
        assert_ne!(self.state().leader, Some(BrokerId(id)));
        self.shift(Transition::Unfence, &[id]);
    }

    fn propose_isr(&mut self, isr: &[i32], edit: impl FnOnce(&mut IsrChange)) -> ErrorCode {
        let PartitionState { leader, leader_epoch, partition_epoch, .. } = self.state();
        let isr = isr.iter().map(|id| (BrokerId(*id), self.epoch_of(*id))).collect();
        let mut change =
            IsrChange { topic: self.only_topic().id, index: 0, leader_epoch, partition_epoch, isr };
        edit(&mut change);
        let (broker, changes) = (leader.unwrap(), vec![change]);
        self.codes(Request::AlterIsr { broker, broker_epoch: self.epoch_of(broker.0), changes })[0]
    }

    fn set_isr(&mut self, isr: &[i32]) -> ErrorCode {
        self.propose_isr(isr, |_| {})
    }

    fn elect(&mut self, election: Election) -> ErrorCode {
        self.codes(Request::ElectLeaders { election, partitions: Some(vec![self.name()]) })[0]
    }

    fn reassign(&mut self, replicas: Option<&[i32]>) -> ErrorCode {
        let moves =
            vec![Reassignment { partition: self.name(), replicas: replicas.map(Vec::from) }];
        self.codes(Request::Reassign { moves, may_change_width: true })[0]
    }

    fn set_condition(&mut self, id: i32, condition: ReplicaCondition) {
        let replicas = vec![ReplicaReport { topic: self.only_topic().id, index: 0, condition }];
        let (broker, broker_epoch) = (BrokerId(id), self.epoch_of(id));
        assert_eq!(
            self.ask(Request::ReportReplicas { broker, broker_epoch, replicas }),
            Reply::Done
        );
    }

    /// Each log is a broker, the epoch of its last record, and its end.
    fn report(&mut self, logs: &[(i32, i32, i64)]) {
        let reports = logs.iter().map(|&(id, last_epoch, end_offset)| LogReport {
            broker: BrokerId(id),
            broker_epoch: self.epoch_of(id),
            logs: vec![LogPosition {
                topic: self.only_topic().id,
                index: 0,
                leader_epoch: self.state().leader_epoch,
                last_epoch: (last_epoch >= 0).then_some(LeaderEpoch(last_epoch)),
                end_offset,
            }],
        });
        self.ask(Request::ElectLongestLogs(reports.collect()));
    }
}

#[test]
fn only_replicas_that_leave_an_isr_below_its_minimum_stay_eligible() {
    let mut controller = partition();

    controller.shift(Transition::Fence, &[0]);
    assert_eq!(controller.roles(), (1, vec![1, 2], vec![], vec![]));
    controller.shift(Transition::Fence, &[1, 2]);
    assert_eq!(controller.roles(), (-1, vec![], vec![1, 2], vec![]));
    controller.restart(0, false);
    assert_eq!(controller.roles().0, -1);
    controller.restart(1, false);
    assert_eq!(controller.roles(), (1, vec![1], vec![2], vec![]));
    controller.set_isr(&[1, 0]);

    assert_eq!(controller.roles(), (1, vec![1, 0], vec![], vec![]));
    assert_eq!(controller.state().leader_epoch, LeaderEpoch(4));
}

#[test]
fn the_last_leader_does_not_lead_again_if_it_may_have_lost_data() {
    let mut controller = partition();
    controller.shift(Transition::Fence, &[2, 1]);

    controller.restart(0, true);
    assert_eq!(controller.roles(), (-1, vec![], vec![1], vec![0]));
    controller.restart(1, false);

    assert_eq!(controller.roles(), (1, vec![1], vec![], vec![0]));
}

#[test]
fn with_nobody_eligible_all_last_resorts_report_and_the_highest_epoch_beats_the_longest_log() {
    let mut controller = partition();
    controller.shift(Transition::Fence, &[2, 1, 0]);
    (0..3).for_each(|id| controller.restart(id, true));
    assert_eq!(controller.roles(), (-1, vec![], vec![], vec![0, 1]));

    controller.report(&[(0, 1, 10), (1, 0, 99)]);
    assert_eq!(controller.roles().0, -1);
    controller.report(&[(0, 1, 10), (1, 0, 99), (2, 0, 50)]);

    assert_eq!(controller.roles(), (0, vec![0], vec![], vec![1]));
}

#[test]
fn a_replica_that_left_the_isr_first_leads_if_the_others_have_lost_more() {
    for survivor in [(2, 0, 50), (2, -1, 50)] {
        let mut controller = partition();
        controller.shift(Transition::Fence, &[2, 1, 0]);
        (0..3).for_each(|id| controller.restart(id, id < 2));

        controller.report(&[(0, -1, 0), (1, 0, 20), survivor]);

        assert_eq!(controller.roles().0, 2);
    }
}

#[test]
fn no_election_waits_for_an_unregistered_broker() {
    let mut controller = partition();
    controller.shift(Transition::Fence, &[2, 1]);
    controller.restart(0, true);

    controller.ask(Request::UnregisterBroker(BrokerId(1)));
    controller.ask(Request::UnregisterBroker(BrokerId(2)));

    assert_eq!(controller.roles().0, 0);
}

#[test]
fn an_unclean_election_takes_any_live_replica() {
    let mut controller = partition();
    assert_eq!(controller.elect(Election::Unclean), ErrorCode::ELECTION_NOT_NEEDED);
    controller.shift(Transition::Fence, &[2, 1, 0]);
    assert_eq!(controller.elect(Election::Unclean), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
    controller.restart(2, false);

    assert_eq!(controller.elect(Election::Unclean), ErrorCode::NONE);

    assert_eq!(controller.roles(), (2, vec![2], vec![], vec![]));
}

#[test]
fn the_preferred_replica_leads_again_only_once_it_is_in_sync() {
    let mut controller = partition();
    assert_eq!(controller.elect(Election::Preferred), ErrorCode::ELECTION_NOT_NEEDED);
    controller.restart(0, false);
    assert_eq!(controller.elect(Election::Preferred), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    controller.set_isr(&[1, 2, 0]);

    assert_eq!(controller.elect(Election::Preferred), ErrorCode::NONE);

    assert_eq!(controller.roles().0, 0);
}

#[test]
fn a_broker_that_shuts_down_leads_on_only_where_nobody_can_take_over() {
    let mut controller = partition();

    controller.shift(Transition::ShutDown, &[0, 1, 2]);

    assert_eq!(controller.roles(), (2, vec![2], vec![1], vec![]));
    assert_eq!(controller.set_isr(&[2, 1]), ErrorCode::INELIGIBLE_REPLICA);
}

#[test]
fn an_isr_change_needs_current_epochs_and_always_raises_the_partitions() {
    let mut controller = partition();
    assert_eq!(controller.set_isr(&[0, 1]), ErrorCode::NONE);
    assert_eq!(controller.set_isr(&[0, 1]), ErrorCode::NONE);

    let mut refusal = |edit: fn(&mut IsrChange)| controller.propose_isr(&[0, 1, 2], edit);
    assert_eq!(refusal(|it| it.partition_epoch -= 1), ErrorCode::INVALID_UPDATE_VERSION);
    assert_eq!(refusal(|it| it.leader_epoch.0 += 1), ErrorCode::FENCED_LEADER_EPOCH);
    assert_eq!(refusal(|it| it.isr[2].1 -= 1), ErrorCode::INELIGIBLE_REPLICA);
    assert_eq!(refusal(|it| it.isr[2].0 = BrokerId(3)), ErrorCode::INVALID_REQUEST);

    let state = controller.state();
    assert_eq!((state.partition_epoch, state.leader_epoch), (2, LeaderEpoch(0)));
}

#[test]
fn a_leader_that_leaves_itself_out_is_replaced_and_stays_eligible() {
    let mut controller = partition();
    assert_eq!(controller.set_isr(&[]), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);

    assert_eq!(controller.set_isr(&[2]), ErrorCode::NONE);

    assert_eq!(controller.roles(), (2, vec![2], vec![0, 1], vec![]));
}

#[test]
fn an_offline_replica_neither_leads_nor_joins_until_it_is_back_or_its_broker_restarts() {
    let mut controller = partition();

    controller.set_condition(0, ReplicaCondition::Offline);
    assert_eq!(controller.roles(), (1, vec![1, 2], vec![], vec![]));
    assert_eq!(controller.set_isr(&[0, 1, 2]), ErrorCode::INELIGIBLE_REPLICA);
    controller.set_condition(1, ReplicaCondition::Offline);
    controller.set_condition(2, ReplicaCondition::Failed);
    assert_eq!(controller.roles(), (-1, vec![], vec![1], vec![2]));

    controller.set_condition(1, ReplicaCondition::Online);
    assert_eq!(controller.roles().0, 1);
    controller.restart(0, false);
    assert_eq!(ids(&controller.state().offline), [2]);
}

#[test]
fn the_longest_log_is_not_elected_while_a_replica_is_offline() {
    let mut controller = partition();
    (0..3).for_each(|id| controller.set_condition(id, ReplicaCondition::Failed));
    (0..2).for_each(|id| controller.restart(id, true));
    let logs = [(0, 0, 5), (1, 0, 6), (2, 0, 7)];

    controller.report(&logs);
    assert_eq!(controller.roles().0, -1);

    controller.restart(2, true);
    controller.report(&logs);
    assert_eq!(controller.roles().0, 2);
}

#[test]
fn a_reassignment_ends_once_the_new_replicas_are_in_sync_or_it_is_cancelled() {
    let mut controller = partition();
    assert_eq!(controller.reassign(None), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
    assert_eq!(controller.reassign(Some(&[3, 9])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    controller.reassign(Some(&[0, 3]));
    assert_eq!(controller.reassign(None), ErrorCode::NONE);
    assert_eq!(ids(&controller.state().replicas), [0, 1, 2]);

    controller.reassign(Some(&[3, 2]));
    assert_eq!((controller.roles().0, ids(&controller.state().replicas)), (0, vec![3, 2, 0, 1]));
    controller.set_isr(&[0, 1, 3]);
    assert!(controller.state().is_reassigning(), "too few of those that stay are in sync");
    controller.set_isr(&[0, 1, 3, 2]);

    assert_eq!((controller.roles().0, ids(&controller.state().replicas)), (3, vec![3, 2]));
    assert!(!controller.state().is_reassigning());
}

#[test]
fn a_second_change_of_voters_waits_until_the_first_is_committed() {
    let mut controller = partition();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut add =
        |id| crate::propose(&mut controller.node, &Request::AddVoter(member(id)), &mut rng);

    assert_eq!(add(1).unwrap().0, Reply::Done);

    assert_eq!(add(2).unwrap_err().code, ErrorCode::NOT_CONTROLLER);
}
