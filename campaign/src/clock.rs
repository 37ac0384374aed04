//! Time in which the campaign has run, so that a suspended machine breaks no deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use corelane_bench::interrupt;

const TICK: Duration = Duration::from_millis(50);
/// A tick that took longer counts as this long.
const LONGEST_TICK: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Clock {
    micros: Arc<AtomicU64>,
}

impl Clock {
    pub fn start() -> Self {
        let micros = Arc::new(AtomicU64::new(0));
        let shared = Arc::downgrade(&micros);
        thread::spawn(move || {
            let mut last = Instant::now();
            while let Some(micros) = shared.upgrade() {
                thread::sleep(TICK);
                let tick = last.elapsed();
                last += tick;
                micros.fetch_add(tick.min(LONGEST_TICK).as_micros() as u64, Ordering::Relaxed);
            }
        });
        Self { micros }
    }

    pub fn now(&self) -> Duration {
        Duration::from_micros(self.micros.load(Ordering::Relaxed))
    }

    pub fn sleep_until(&self, time: Duration) -> Result<()> {
        interrupt::check()?;
        while self.now() < time {
            thread::sleep(TICK / 2);
            interrupt::check()?;
        }
        Ok(())
    }

    pub fn sleep(&self, span: Duration) -> Result<()> {
        self.sleep_until(self.now() + span)
    }

    /// Repeats `attempt` until it works. After `deadline` its error is final.
    pub fn retry<T>(
        &self,
        deadline: Duration,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        loop {
            match attempt() {
                Err(_) if self.now() < deadline => self.sleep(RETRY_PAUSE)?,
                outcome => return outcome.context("waited in vain"),
            }
        }
    }
}
