//! What the load has done, and the clock that it is timed by.

use std::time::{Duration, Instant, SystemTime};

use hdrhistogram::Histogram;

const LONGEST_LATENCY: Duration = Duration::from_secs(3600);

/// Counts nanoseconds from its creation.
pub struct Clock {
    origin: Instant,
    origin_wall_ms: i64,
}

impl Clock {
    pub fn new() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { origin: Instant::now(), origin_wall_ms: since_epoch.as_millis() as i64 }
    }

    pub fn now_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    pub fn wall_ms(&self, time_ns: u64) -> i64 {
        self.origin_wall_ms + (time_ns / 1_000_000) as i64
    }
}

/// The answered requests of one kind.
pub struct Traffic {
    pub requests: u64,
    pub records: u64,
    /// Whole record batches, as the log stores them.
    pub bytes: u64,
    pub latency_ns: Histogram<u64>,
}

impl Traffic {
    fn new() -> Self {
        Self { requests: 0, records: 0, bytes: 0, latency_ns: histogram() }
    }

    pub fn add(&mut self, records: usize, bytes: usize) {
        self.requests += 1;
        self.records += records as u64;
        self.bytes += bytes as u64;
    }
}

pub struct Tally {
    pub produced: Traffic,
    pub fetched: Traffic,
    /// From a record's scheduled time until a live consumer had it.
    pub end_to_end_ns: Histogram<u64>,
    /// From when a request was due and had room until it was sent: the generator's own lateness.
    pub send_delay_ns: Histogram<u64>,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            produced: Traffic::new(),
            fetched: Traffic::new(),
            end_to_end_ns: histogram(),
            send_delay_ns: histogram(),
        }
    }
}

pub fn histogram() -> Histogram<u64> {
    let histogram = Histogram::new_with_max(LONGEST_LATENCY.as_nanos() as u64, 3);
    let mut histogram = std::hint::black_box(histogram.expect("the bounds are valid"));
    // Touches its memory now, so that no sample waits for a page fault.
    histogram.reset();
    histogram
}
