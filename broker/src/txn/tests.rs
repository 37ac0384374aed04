//! The coordinator's decisions, with a list of batches for a log.

use std::time::Duration;

use corelane_protocol::{ErrorCode, LeaderEpoch, Uuid};
use corelane_quorum::Image;

use super::{
    Phase, Producer,
    Protocol::{self, Old, Version2},
    Transactions,
    machine::Ending,
    record::Record,
    transaction::{Denial, Partitions, Transaction},
};
use crate::{
    config::Config,
    coordinator::{Effects, Machine, Step, Ticket},
    platform::Instant,
};

const ID: &str = "payments";
const TIMEOUT_MS: i32 = 1000;
const SETTINGS: &str = "transaction.abort.timed.out.transaction.cleanup.interval.ms=100\n\
                        transactional.id.expiration.ms=60000\n\
                        transaction.remove.expired.transaction.cleanup.interval.ms=100\n\
                        transaction.state.max.bytes=1024";
const FENCED: Denial = Denial::Refused(ErrorCode::PRODUCER_FENCED);
const WRONG_STATE: Denial = Denial::Refused(ErrorCode::INVALID_TXN_STATE);
const WRONG_PRODUCER: Denial = Denial::Refused(ErrorCode::INVALID_PRODUCER_ID_MAPPING);

struct World {
    machine: Transactions,
    /// Its batches are never taken, so they are the log.
    effects: Effects<Transactions>,
    now_ms: u64,
}

fn machine(coordinator_epoch: i32) -> Transactions {
    Transactions::new(&Config::from_text(SETTINGS).unwrap(), LeaderEpoch(coordinator_epoch), 0)
}

fn at(epoch: i16) -> Producer {
    Producer { id: 1, epoch }
}

const SUCCESSOR: Producer = Producer { id: 2, epoch: 0 };

impl World {
    /// With the id at `epoch`, and no transaction yet.
    fn new(epoch: i16) -> Self {
        let mut world = Self { machine: machine(0), effects: Effects::new(), now_ms: 0 };
        let transaction = Transaction { producer: at(epoch), ..Transaction::new(1, TIMEOUT_MS, 0) };
        let record = Record { id: ID.into(), transaction: Some(transaction) };
        world.step(|machine, step| machine.record(record, step));
        world
    }

    fn step<R>(
        &mut self,
        f: impl FnOnce(&mut Transactions, &mut Step<'_, Transactions>) -> R,
    ) -> R {
        let now = Instant::from_nanos(0) + Duration::from_millis(self.now_ms);
        let image = Image::empty(Uuid::ZERO);
        self.effects.step(now, self.now_ms as i64, &image, |step| f(&mut self.machine, step))
    }

    /// Also checks that a refusal writes nothing.
    fn ask<R>(
        &mut self,
        f: impl FnOnce(&mut Transactions, &mut Step<'_, Transactions>) -> Result<R, Denial>,
    ) -> Result<R, Denial> {
        let before = self.effects.batches.len();
        let result = self.step(f);
        if let Err(Denial::Refused(_)) = result {
            assert_eq!(self.effects.batches.len(), before);
        }
        result
    }

    fn init(&mut self, claimed: Option<Producer>) -> Result<Producer, Denial> {
        self.ask(|machine, step| machine.init(ID, claimed, TIMEOUT_MS, Some(SUCCESSOR.id), step))
    }

    fn add(&mut self, producer: Producer, protocol: Protocol) -> Result<(), Denial> {
        let added = Partitions::from([("orders".into(), [3].into())]);
        self.ask(|machine, step| machine.add(ID, producer, &added, protocol, step))
    }

    fn end(&mut self, by: Producer, commits: bool, protocol: Protocol) -> Result<Producer, Denial> {
        self.ask(|machine, step| machine.end(ID, by, commits, protocol, Some(SUCCESSOR.id), step))
    }

    /// Acts as if the one waiting marker had been written.
    fn deliver(&mut self) -> Ending {
        self.step(|machine, step| machine.take_endings(step, Ticket(0)));
        let (_, mut endings) = self.effects.answers.pop().expect("a transaction was decided");
        assert_eq!(endings.len(), 1);
        self.step(|machine, step| machine.complete(ID, Some(SUCCESSOR.id), step)).unwrap();
        endings.remove(0)
    }

    fn wait(&mut self, ms: u64) {
        self.now_ms += ms;
        while self.step(|machine, step| step.run_due_timer(machine)) {}
    }

    fn fail_over(&mut self) {
        let log = std::mem::take(&mut self.effects.batches);
        (self.machine, self.effects) = (machine(1), Effects::new());
        log.iter().for_each(|batch| self.machine.replay_batch(batch).unwrap());
        self.effects.batches = log;
        self.step(Transactions::on_loaded);
    }

    fn phase(&self) -> Option<Phase> {
        self.machine.get(ID).map(|transaction| transaction.phase)
    }
}

#[test]
fn the_old_protocol_keeps_its_epoch_and_lets_only_the_same_outcome_be_repeated() {
    let mut world = World::new(4);
    assert_eq!(world.end(at(4), false, Old), Err(WRONG_STATE));
    world.add(at(4), Old).unwrap();
    assert_eq!(world.end(at(3), true, Old), Err(FENCED));
    assert_eq!(world.end(SUCCESSOR, true, Old), Err(WRONG_PRODUCER));
    assert_eq!(world.end(at(4), true, Old), Ok(at(4)));
    assert_eq!(world.end(at(4), true, Old), Err(Denial::StillEnding));
    assert_eq!(world.add(at(4), Old), Err(Denial::StillEnding));
    assert_eq!(world.end(at(4), false, Old), Err(WRONG_STATE));

    let Ending { marker, partitions, .. } = world.deliver();
    assert_eq!((marker.producer_epoch, marker.commits), (4, true));
    assert_eq!(partitions, Partitions::from([("orders".into(), [3].into())]));
    assert_eq!(world.end(at(4), true, Old), Ok(at(4)));
    assert_eq!(world.end(at(4), false, Old), Err(WRONG_STATE));
}

#[test]
fn version_2_answers_each_outcome_after_each_other_as_kafka_does_also_after_a_failover() {
    // The last outcome, and the answers to abort and commit at the old epoch and then at the new.
    let table = [
        (None, [Err(FENCED), Err(FENCED), Ok(at(6)), Err(WRONG_STATE)]),
        (Some(false), [Ok(at(5)), Err(WRONG_STATE), Ok(at(6)), Err(WRONG_STATE)]),
        (Some(true), [Err(WRONG_STATE), Ok(at(5)), Ok(at(6)), Err(WRONG_STATE)]),
    ];
    for ((outcome, answers), fails_over) in table.iter().flat_map(|row| [(row, false), (row, true)])
    {
        for (request, answer) in [(4, false), (4, true), (5, false), (5, true)].iter().zip(answers)
        {
            let mut world = World::new(if outcome.is_some() { 4 } else { 5 });
            if let Some(commits) = *outcome {
                world.add(at(4), Version2).unwrap();
                assert_eq!(world.end(at(4), commits, Version2), Ok(at(5)));
                assert_eq!(world.deliver().marker.producer_epoch, 5);
            }
            if fails_over {
                world.fail_over();
            }
            assert_eq!(
                world.end(at(request.0), request.1, Version2),
                *answer,
                "{outcome:?} {request:?}"
            );
        }
    }
}

#[test]
fn a_new_producer_aborts_what_is_open_and_a_stale_one_changes_nothing() {
    let mut world = World::new(4);
    world.add(at(4), Old).unwrap();
    assert_eq!(world.init(Some(at(3))), Err(FENCED));
    assert_eq!(world.init(None), Err(Denial::StillEnding));
    assert_eq!(world.end(at(4), true, Old), Err(FENCED));
    let marker = world.deliver().marker;
    assert_eq!((marker.producer_epoch, marker.commits), (5, false));
    assert_eq!(world.init(None), Ok(at(6)));
    assert_eq!(world.init(Some(at(4))), Err(FENCED));
    assert_eq!(world.init(Some(at(5))), Err(FENCED));
}

#[test]
fn a_producer_that_raises_its_own_epoch_may_repeat_the_request() {
    let mut world = World::new(4);
    assert_eq!([(); 2].map(|()| world.init(Some(at(4)))), [Ok(at(5)); 2]);
    let mut world = World::new(32766);
    assert_eq!([(); 3].map(|()| world.init(Some(at(32766)))), [Ok(SUCCESSOR); 3]);
}

#[test]
fn a_transaction_times_out_from_its_start_and_its_producer_can_recover() {
    let mut world = World::new(4);
    world.wait(5000);
    world.add(at(4), Old).unwrap();
    world.wait(900);
    world.fail_over();
    world.wait(100);
    assert_eq!(world.phase(), Some(Phase::Ongoing));
    world.wait(100);
    assert!(!world.deliver().marker.commits);
    assert_eq!(world.end(at(4), true, Old), Err(FENCED));
    assert_eq!(world.init(Some(at(4))), Ok(at(5)));
}

#[test]
fn the_next_coordinator_finishes_a_commit_at_the_last_epoch_and_gives_the_same_new_id() {
    let mut world = World::new(32766);
    world.add(at(32766), Version2).unwrap();
    assert_eq!(world.end(at(32766), true, Version2), Ok(SUCCESSOR));
    world.fail_over();
    assert_eq!(world.add(SUCCESSOR, Version2), Err(Denial::StillEnding));
    let marker = world.deliver().marker;
    assert_eq!(
        (marker.producer_id, marker.producer_epoch, marker.coordinator_epoch),
        (1, 32767, 1)
    );
    world.fail_over();
    assert_eq!(world.end(at(32766), true, Version2), Ok(SUCCESSOR));
    assert_eq!(world.add(at(32766), Version2), Err(WRONG_PRODUCER));
    assert_eq!(world.add(SUCCESSOR, Version2), Ok(()));
}

#[test]
fn a_timeout_at_the_last_epoch_leads_to_a_new_producer_id() {
    let mut world = World::new(32766);
    world.add(at(32766), Version2).unwrap();
    world.wait(2000);
    let lacking = world.step(|machine, step| machine.complete(ID, None, step));
    assert_eq!(lacking, Err(Denial::NeedsProducerId));
    assert_eq!(world.deliver().marker.producer_epoch, 32767);
    assert_eq!(world.end(at(32766), false, Version2), Ok(SUCCESSOR));
}

#[test]
fn idle_ids_expire_and_so_make_room_for_new_ones() {
    let mut world = World::new(0);
    let init =
        |world: &mut World, id| world.ask(|it, step| it.init(id, None, 900_000, Some(9), step));
    world.add(at(0), Old).unwrap();
    world.end(at(0), true, Old).unwrap();
    assert!(init(&mut world, "a").is_ok() && init(&mut world, "b").is_ok());
    assert_eq!(init(&mut world, "c"), Err(Denial::Refused(ErrorCode::POLICY_VIOLATION)));

    world.wait(60_100);
    world.fail_over();
    let left: Vec<_> = world.machine.iter().map(|(id, _)| id.to_string()).collect();
    assert_eq!(left, [ID], "its markers are not written yet");
    assert!(init(&mut world, "c").is_ok());
}
