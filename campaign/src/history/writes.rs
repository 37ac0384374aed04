//! What the writers' histories say about each value and each transaction.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::event::{Event, Partition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// It was aborted, or no one asked to commit it.
    Aborted,
    /// A commit got no answer.
    Unknown,
}

pub struct Write<'a> {
    pub value: &'a str,
    pub partition: Partition,
    /// One producer's values must be stored in the order in which it sent them.
    pub producer: usize,
    pub transaction: Option<usize>,
    pub is_acknowledged: bool,
    pub offset: Option<u64>,
}

#[derive(Default)]
pub struct Writes<'a> {
    /// Each producer's are in the order of sending.
    pub all: Vec<Write<'a>>,
    pub outcomes: Vec<Outcome>,
    places: HashMap<&'a str, usize>,
    producers: usize,
}

impl<'a> Writes<'a> {
    pub fn add(&mut self, history: &[Event<'a>]) -> Result<()> {
        self.producers += 1;
        let mut transaction = None;
        for &event in history {
            match event {
                Event::Restart => (self.producers, transaction) = (self.producers + 1, None),
                Event::Begin => {
                    transaction = Some(self.outcomes.len());
                    self.outcomes.push(Outcome::Aborted);
                }
                Event::Send { partition, value } => {
                    let earlier = self.places.insert(value, self.all.len());
                    ensure!(earlier.is_none(), "{value} is sent twice");
                    self.all.push(Write {
                        value,
                        partition,
                        producer: self.producers,
                        transaction,
                        is_acknowledged: false,
                        offset: None,
                    });
                }
                Event::Ack { value, offset } => {
                    let place = self.places.get(value);
                    let write = &mut self.all[*place.context("an ack comes before its send")?];
                    (write.is_acknowledged, write.offset) = (true, offset);
                }
                Event::Commit => self.decide(transaction, Outcome::Unknown)?,
                Event::Committed => self.decide(transaction.take(), Outcome::Committed)?,
                Event::Aborted => self.decide(transaction.take(), Outcome::Aborted)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn decide(&mut self, transaction: Option<usize>, outcome: Outcome) -> Result<()> {
        self.outcomes[transaction.context("a transaction ends that has not begun")?] = outcome;
        Ok(())
    }

    pub fn find(&self, value: &str) -> Option<&Write<'a>> {
        self.places.get(value).map(|&place| &self.all[place])
    }

    /// Whether `read_committed` readers must see the value, must not, or may.
    pub fn outcome(&self, write: &Write) -> Outcome {
        match write.transaction {
            Some(transaction) => self.outcomes[transaction],
            None if write.is_acknowledged => Outcome::Committed,
            None => Outcome::Unknown,
        }
    }
}
