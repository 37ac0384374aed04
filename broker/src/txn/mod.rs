//! Transactions: their coordinator, the markers that end them, and the check on their writes.
//!
//! `transaction` and `machine` decide, without I/O. `docs/transactions.md` has the whole path.

mod admission;
mod ending;
#[cfg(test)]
mod log_tests;
mod machine;
mod markers;
mod record;
mod requests;
#[cfg(test)]
mod tests;
mod transaction;

pub(crate) use self::{
    admission::{Writer, admit},
    machine::{TOPIC, Transactions},
    markers::write_markers,
    requests::{add_partitions, end_transaction, fenced_code, init_producer},
    transaction::{Phase, Producer, Protocol},
};

/// What one core keeps for transactions, apart from its coordinators.
#[derive(Default)]
pub(crate) struct CoreState {
    waiting_for_endings: ending::Waiting,
}
