//! The outcomes of one request's batches, gathered as their partitions finish with them.

use std::{
    cell::RefCell,
    future::poll_fn,
    rc::Rc,
    task::{Context, Poll, Waker},
};

use corelane_protocol::{ErrorCode, Offset, batch::Rejection};
use smallvec::SmallVec;

use crate::platform::sync::Permit;

#[derive(Debug)]
pub(crate) struct Outcome {
    /// The base offset, and the time to report as the log's.
    pub(crate) result: Result<(Offset, i64), Box<Rejection>>,
    pub(crate) log_start_offset: Option<Offset>,
}

impl Outcome {
    pub(crate) fn refused(rejection: impl Into<Rejection>) -> Self {
        Self { result: Err(Box::new(rejection.into())), log_start_offset: None }
    }

    /// Holds a place until the real outcome arrives.
    pub(crate) fn unknown() -> Self {
        Self { result: Ok((Offset(-1), -1)), log_start_offset: None }
    }
}

pub(crate) type Outcomes = SmallVec<[Outcome; 1]>;

pub(crate) struct Receipts(RefCell<Inner>);

struct Inner {
    outcomes: Outcomes,
    /// Unfinished batches, plus one until `close`.
    waiting: usize,
    waker: Option<Waker>,
    memory: Option<Permit>,
}

impl Receipts {
    /// `memory` is released with the last batch, whether or not the client reads its reply.
    pub(crate) fn new(batches: usize, memory: Option<Permit>) -> Rc<Self> {
        let outcomes = SmallVec::with_capacity(batches);
        Rc::new(Self(RefCell::new(Inner { outcomes, waiting: 1, waker: None, memory })))
    }

    pub(crate) fn push(&self, outcome: Outcome) {
        self.0.borrow_mut().outcomes.push(outcome);
    }

    /// Adds an outcome that holds only once `confirm` is called. Returns its place.
    pub(crate) fn push_pending(&self, outcome: Outcome) -> usize {
        let mut inner = self.0.borrow_mut();
        inner.waiting += 1;
        inner.outcomes.push(outcome);
        inner.outcomes.len() - 1
    }

    pub(crate) fn confirm(&self) {
        let mut inner = self.0.borrow_mut();
        inner.waiting -= 1;
        if inner.waiting == 0 {
            inner.memory = None;
            if let Some(waker) = inner.waker.take() {
                waker.wake();
            }
        }
    }

    /// Finishes a pending batch with another outcome than it was pushed with.
    pub(crate) fn settle(&self, place: usize, outcome: Outcome) {
        self.0.borrow_mut().outcomes[place] = outcome;
        self.confirm();
    }

    pub(crate) fn fail(&self, place: usize, code: ErrorCode) {
        self.settle(place, Outcome::refused(code));
    }

    /// Says that no more batches will be pushed.
    pub(crate) fn close(&self) {
        self.confirm();
    }

    pub(crate) fn batches(&self) -> usize {
        self.0.borrow().outcomes.len()
    }

    pub(crate) fn is_done(&self) -> bool {
        self.0.borrow().waiting == 0
    }

    pub(crate) fn poll_done(&self, context: &mut Context<'_>) -> Poll<()> {
        let mut inner = self.0.borrow_mut();
        if inner.waiting == 0 {
            return Poll::Ready(());
        }
        inner.waker = Some(context.waker().clone());
        Poll::Pending
    }

    pub(crate) async fn done(&self) {
        poll_fn(|context| self.poll_done(context)).await;
    }

    pub(crate) fn take(&self) -> Outcomes {
        std::mem::take(&mut self.0.borrow_mut().outcomes)
    }
}
