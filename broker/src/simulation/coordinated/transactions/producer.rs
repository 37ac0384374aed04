//! A transactional producer that commits, aborts, vanishes, and carries on after it was fenced.

use corelane_protocol::{ErrorCode, Str};

use super::{
    LONGEST_REST, Ledger, PARTITIONS,
    history::{Fate, Transaction, Write},
    step::{Action, Identity, Sender, Step},
};
use crate::simulation::topics::pick;

/// The answers that end an epoch, after a timeout or when another instance has taken over.
const FENCING_ERRORS: [ErrorCode; 4] = [
    ErrorCode::PRODUCER_FENCED,
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::INVALID_TXN_STATE,
    ErrorCode::TRANSACTION_ABORTABLE,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Commit,
    Abort,
    /// The producer starts again under its name.
    Crash,
    /// Its name is never used again, so only the timeout ends the transaction.
    Vanish,
    /// A successor starts under its name, and it still tries to write and commit.
    Zombie,
}

pub(super) struct Producer<'a> {
    ledger: &'a Ledger,
    sender: Sender<'a>,
    group: usize,
    identity: Identity,
    sequences: [i32; PARTITIONS],
    /// The requests of this epoch, whether they were sent or held up.
    steps: Vec<Step>,
    /// Whether a request of this epoch may still be under way.
    has_loose_ends: bool,
}

impl<'a> Producer<'a> {
    pub(super) fn new(ledger: &'a Ledger, group: usize) -> Self {
        Self {
            ledger,
            sender: Sender::new(&ledger.stage),
            group,
            identity: Identity { name: new_name(ledger), id: -1, epoch: -1, is_v2: true },
            sequences: [0; PARTITIONS],
            steps: Vec::new(),
            has_loose_ends: false,
        }
    }

    /// Once the stage is calm, it goes on until it has committed.
    pub(super) async fn run(mut self) {
        use Ending::{Abort, Commit, Crash, Vanish, Zombie};
        self.start_again().await;
        loop {
            let is_last = self.ledger.stage.is_calm();
            let endings =
                [Commit, Commit, Commit, Commit, Abort, Abort, Abort, Crash, Vanish, Zombie];
            let ending = if is_last { Commit } else { pick(self.rng(), &endings) };
            let ended = self.transact(ending).await;
            if is_last && ended.is_some() {
                return;
            }
            // The old protocol cannot tell a late request from one of the next transaction.
            if ended.is_none() || self.has_loose_ends {
                self.start_again().await;
            }
            self.dawdle().await;
        }
    }

    fn rng(&mut self) -> &mut fastrand::Rng {
        &mut self.sender.client.rng
    }

    async fn dawdle(&mut self) {
        if self.rng().bool() {
            self.ledger.stage.rest(LONGEST_REST).await;
        }
    }

    /// `None` if the producer needs a new epoch afterwards.
    async fn transact(&mut self, ending: Ending) -> Option<()> {
        let transaction = self.ledger.history.borrow().transactions.len();
        let offset_of_group = self.rng().bool().then_some(self.group);
        let opened = Transaction { writes: Vec::new(), offset_of_group, fate: Fate::Doomed };
        self.ledger.history.borrow_mut().transactions.push(opened);
        tracing::debug!("transaction {transaction} is to end in {ending:?}");

        let mut actions = Vec::new();
        for _ in 0..self.rng().u8(1..=4) {
            self.plan_write(transaction, &mut actions);
        }
        if let Some(group) = offset_of_group {
            actions.extend((!self.identity.is_v2).then_some(Action::AddOffsets { group }));
            actions.push(Action::CommitOffset { group, offset: transaction as i64 });
        }
        let cut = if ending == Ending::Commit {
            actions.len()
        } else {
            self.rng().usize(..=actions.len() + 1)
        };
        let (sent, held_up) = actions.split_at(cut.clamp(1, actions.len()));
        for &action in sent {
            self.perform(action).await?;
            self.dawdle().await;
        }
        let held_up = held_up.iter().map(|&action| Step { by: self.identity.clone(), action });
        let held_up: Vec<_> = held_up.collect();
        self.has_loose_ends |= !held_up.is_empty();
        self.steps.extend(held_up.iter().cloned());
        match ending {
            Ending::Commit => self.commit(transaction).await,
            Ending::Abort => self.perform(Action::End { commits: false }).await,
            Ending::Crash => None,
            Ending::Vanish => {
                // Nothing fences these, so they could open a transaction after the run's last look.
                self.steps.clear();
                self.identity =
                    Identity { name: new_name(self.ledger), id: -1, epoch: -1, is_v2: true };
                None
            }
            Ending::Zombie => self.haunt(held_up).await,
        }
    }

    fn plan_write(&mut self, transaction: usize, actions: &mut Vec<Action>) {
        let partition = self.rng().usize(..PARTITIONS);
        let writes = &mut self.ledger.history.borrow_mut().transactions[transaction].writes;
        if !self.identity.is_v2 && !writes.contains(&partition) {
            actions.push(Action::AddPartition(partition));
        }
        let (sequence, write) =
            (self.sequences[partition], Write { transaction, serial: writes.len() });
        actions.push(Action::Produce { partition, sequence, write });
        writes.push(partition);
        self.sequences[partition] += 1;
    }

    async fn commit(&mut self, transaction: usize) -> Option<()> {
        let Ledger { history, stage, .. } = self.ledger;
        history.borrow_mut().transactions[transaction].fate = Fate::InDoubt;
        self.perform(Action::End { commits: true }).await?;
        history.borrow_mut().transactions[transaction].fate = Fate::Committed(stage.io.now());
        Some(())
    }

    async fn haunt(&mut self, mut steps: Vec<Step>) -> Option<()> {
        let zombie = self.identity.clone();
        (self.identity.id, self.identity.epoch) = (-1, -1);
        self.start_again().await;
        steps.push(Step { by: zombie, action: Action::End { commits: true } });
        for step in steps {
            let answer = self.sender.send(&step).await;
            let is_accepted = answer.is_some_and(|answer| answer.code == ErrorCode::NONE);
            assert!(!is_accepted, "a fenced producer's {step:?} is accepted");
        }
        Some(())
    }

    /// Gets a new epoch, as a running producer or as a new instance.
    async fn start_again(&mut self) {
        loop {
            if self.rng().bool() {
                self.identity = Identity {
                    id: -1,
                    epoch: -1,
                    is_v2: self.rng().bool(),
                    ..self.identity.clone()
                };
            }
            let timeout_ms = pick(self.rng(), &[600, 2000, 8000]);
            if self.perform(Action::Init { timeout_ms }).await.is_some() {
                return;
            }
        }
    }

    /// Retries as the stock clients do. `None` if the producer is fenced.
    async fn perform(&mut self, action: Action) -> Option<()> {
        let step = Step { by: self.identity.clone(), action };
        let is_init = matches!(action, Action::Init { .. });
        self.steps.extend((!is_init).then(|| step.clone()));
        let next = loop {
            match self.sender.send(&step).await {
                // Now and then the answer is lost on its last step, and the request repeated.
                Some(answer) if answer.code == ErrorCode::NONE && self.rng().u8(..8) == 0 => {
                    continue;
                }
                Some(answer) if answer.code == ErrorCode::NONE => break answer.next,
                Some(answer) if answer.code == ErrorCode::CONCURRENT_TRANSACTIONS => {}
                Some(answer) if FENCING_ERRORS.contains(&answer.code) => return None,
                Some(answer) => panic!("{step:?} failed with {}", answer.code),
                None => self.has_loose_ends = true,
            }
            self.sender.client.back_off().await;
        };
        if let Some(next) = next {
            (self.identity.id, self.identity.epoch) = next;
            (self.sequences, self.has_loose_ends) = Default::default();
            self.ledger.stragglers.borrow_mut().append(&mut self.steps);
        }
        Some(())
    }
}

fn new_name(ledger: &Ledger) -> Str {
    format!("writer-{}", ledger.stage.new_number()).into()
}
