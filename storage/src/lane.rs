//! Makes the tasks of one core take turns at a job that awaits.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    task::{Poll, Waker},
};

/// First come, first served, so that a busy writer cannot starve a checkpoint.
#[derive(Default)]
pub(crate) struct Lane {
    next_ticket: Cell<u64>,
    /// The holder, then those who wait.
    queue: RefCell<VecDeque<(u64, Option<Waker>)>>,
}

pub(crate) struct Turn<'a> {
    lane: &'a Lane,
    ticket: u64,
}

impl Lane {
    pub(crate) async fn enter(&self) -> Turn<'_> {
        let turn =
            Turn { lane: self, ticket: self.next_ticket.replace(self.next_ticket.get() + 1) };
        self.queue.borrow_mut().push_back((turn.ticket, None));
        poll_fn(|context| {
            let mut queue = self.queue.borrow_mut();
            match queue.partition_point(|(ticket, _)| *ticket < turn.ticket) {
                0 => Poll::Ready(()),
                place => {
                    queue[place].1 = Some(context.waker().clone());
                    Poll::Pending
                }
            }
        })
        .await;
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = self.lane.queue.borrow_mut();
        let place = queue.partition_point(|(ticket, _)| *ticket < self.ticket);
        queue.remove(place);
        let next = queue.front_mut().and_then(|(_, waker)| waker.take());
        drop(queue);
        if let Some(waker) = next {
            waker.wake();
        }
    }
}
