//! Waiting between the tasks of one core.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
};

use slab::Slab;

/// Stores `waker`, without a clone if it is there already.
pub(super) fn remember(slot: &mut Option<Waker>, waker: &Waker) {
    match slot {
        Some(known) => known.clone_from(waker),
        None => *slot = Some(waker.clone()),
    }
}

/// Tells waiting tasks that something changed. It keeps no signal for those that come later.
#[derive(Debug, Default)]
pub struct Notify {
    round: Cell<u64>,
    waiters: RefCell<Slab<Waker>>,
}

impl Notify {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn notify_all(&self) {
        self.round.set(self.round.get() + 1);
        if self.has_waiters() {
            self.waiters.borrow_mut().drain().for_each(Waker::wake);
        }
    }

    /// Ends at the first `notify_all` after this call, even one before its first poll.
    pub fn notified(&self) -> Notified<'_> {
        Notified { notify: self, round: self.round.get(), key: None }
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiters.borrow().is_empty()
    }
}

#[must_use = "a notification does nothing until it is awaited"]
pub struct Notified<'a> {
    notify: &'a Notify,
    round: u64,
    key: Option<usize>,
}

impl Future for Notified<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.notify.round.get() != self.round {
            return Poll::Ready(());
        }
        let mut waiters = self.notify.waiters.borrow_mut();
        match self.key {
            Some(key) => waiters[key].clone_from(cx.waker()),
            None => self.key = Some(waiters.insert(cx.waker().clone())),
        }
        Poll::Pending
    }
}

impl Drop for Notified<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key
            && self.notify.round.get() == self.round
        {
            self.notify.waiters.borrow_mut().remove(key);
        }
    }
}

/// A budget, granted in order of asking. Clones share it.
#[derive(Clone, Debug)]
pub struct Semaphore(Rc<Budget>);

#[derive(Debug)]
struct Budget {
    total: Cell<usize>,
    used: Cell<usize>,
    next_ticket: Cell<u64>,
    line: RefCell<BTreeMap<u64, Option<Waker>>>,
}

impl Budget {
    fn wake_first(&self) {
        if let Some(waker) = self.line.borrow_mut().values_mut().next().and_then(Option::take) {
            waker.wake();
        }
    }
}

impl Semaphore {
    pub fn new(total: usize) -> Self {
        Self(Rc::new(Budget {
            total: Cell::new(total),
            used: Cell::new(0),
            next_ticket: Cell::new(0),
            line: RefCell::default(),
        }))
    }

    pub fn available(&self) -> usize {
        self.total().saturating_sub(self.used())
    }

    pub fn used(&self) -> usize {
        self.0.used.get()
    }

    pub fn total(&self) -> usize {
        self.0.total.get()
    }

    pub fn has_waiters(&self) -> bool {
        !self.0.line.borrow().is_empty()
    }

    /// Takes `amount` whether or not it is there. Others then wait until enough has come back.
    pub fn overdraw(&self, amount: usize) -> Permit {
        self.0.used.set(self.used() + amount);
        Permit { budget: self.0.clone(), amount }
    }

    /// Permits that are out stay valid, so a smaller total may be overdrawn for a while.
    pub fn resize(&self, total: usize) {
        self.0.total.set(total);
        self.0.wake_first();
    }

    /// `None` if too little is left or anyone is waiting. An amount above the total takes it all.
    pub fn try_acquire(&self, amount: usize) -> Option<Permit> {
        if self.has_waiters() { None } else { self.take(amount) }
    }

    /// Waits behind earlier callers. An amount above the total takes it all.
    pub async fn acquire(&self, amount: usize) -> Permit {
        if let Some(permit) = self.try_acquire(amount) {
            return permit;
        }
        let budget = &*self.0;
        let ticket = budget.next_ticket.replace(budget.next_ticket.get() + 1);
        let _place = PlaceInLine { budget, ticket };
        poll_fn(|cx| {
            let mut line = budget.line.borrow_mut();
            remember(line.entry(ticket).or_default(), cx.waker());
            let is_first = line.keys().next() == Some(&ticket);
            is_first.then(|| self.take(amount)).flatten().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn take(&self, amount: usize) -> Option<Permit> {
        let amount = amount.min(self.total());
        self.available().checked_sub(amount)?;
        Some(self.overdraw(amount))
    }
}

struct PlaceInLine<'a> {
    budget: &'a Budget,
    ticket: u64,
}

impl Drop for PlaceInLine<'_> {
    fn drop(&mut self) {
        self.budget.line.borrow_mut().remove(&self.ticket);
        self.budget.wake_first();
    }
}

/// A share of a [`Semaphore`], given back when dropped.
#[derive(Debug)]
#[must_use = "dropping a permit gives it back"]
pub struct Permit {
    budget: Rc<Budget>,
    amount: usize,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.budget.used.set(self.budget.used.get() - self.amount);
        self.budget.wake_first();
    }
}
