//! A count that cores share, for things that the whole node has a limited number of.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

#[derive(Clone, Debug)]
pub(crate) struct Quota(Arc<AtomicUsize>);

/// One unit of a quota. Dropping it, on any core, gives it back.
#[derive(Debug)]
pub(crate) struct Claim(Quota);

impl Quota {
    pub(crate) fn new(units: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(units)))
    }

    pub(crate) fn available(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn claim(&self) -> Option<Claim> {
        let taken =
            self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        taken.ok().map(|_| Claim(self.clone()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Relaxed);
    }
}
