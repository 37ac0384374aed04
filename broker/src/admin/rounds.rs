//! Work that is done once for all who ask at the same time, so that a crowd costs no more than one.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
    time::Duration,
};

use crate::platform::{Io, sync::Notify};

const LONGEST_REST: Duration = Duration::from_millis(500);

pub(super) struct Rounds<T> {
    next: RefCell<Option<Rc<OnceCell<T>>>>,
    asked: Notify,
    done: Notify,
}

impl<T: Clone> Rounds<T> {
    pub fn new() -> Self {
        Self { next: RefCell::default(), asked: Notify::new(), done: Notify::new() }
    }

    /// The result of work that begins after this call.
    pub async fn join_next(&self) -> T {
        let round = self.next.borrow_mut().get_or_insert_default().clone();
        self.asked.notify_all();
        loop {
            if let Some(result) = round.get() {
                return result.clone();
            }
            self.done.notified().await;
        }
    }

    /// Never returns. It rests after each round for as long as that took.
    pub async fn serve(&self, io: &Io, work: impl AsyncFn() -> T) {
        loop {
            let Some(round) = self.next.take() else {
                self.asked.notified().await;
                continue;
            };
            let began = io.now();
            _ = round.set(work().await);
            drop(round);
            self.done.notify_all();
            io.sleep((io.now() - began).min(LONGEST_REST)).await;
        }
    }
}
