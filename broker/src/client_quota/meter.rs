//! Counts use against a rate, across all cores.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use ring::digest::{self, SHA256};

use super::rules::Limit;
use crate::{platform::Instant, rate::PaidUntil};

/// Clients choose their ids, so there is no end to them. Further ones share one meter.
const MAX_METERS: usize = 65_536;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Meter(PaidUntil);

impl Meter {
    /// Adds use that takes `cost` to pay for. An idle meter saves up for at most `burst`.
    /// Returns how long its users are now in debt.
    pub(super) fn charge(&self, now: Instant, cost: Duration, burst: Duration) -> Duration {
        self.0.charge(now, cost) - (now + burst)
    }

    pub(super) fn debt(&self, now: Instant, burst: Duration) -> Duration {
        self.0.get() - (now + burst)
    }

    pub(super) fn is_idle(&self, now: Instant) -> bool {
        self.debt(now, Duration::ZERO).is_zero()
    }
}

/// A node's meters. A connection comes here only when its client id or the quotas change.
#[derive(Clone, Default)]
pub(crate) struct Meters(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    by_digest: BTreeMap<[u8; 16], Arc<Meter>>,
    overflow: [Arc<Meter>; 3],
    next_sweep: Instant,
}

impl Meters {
    /// The rate is part of the key, so that debt from a mistaken limit goes with that limit.
    pub(super) fn of(&self, limit: &Limit<'_>, now: Instant) -> Arc<Meter> {
        let digest = digest::digest(&SHA256, format!("{limit:?}").as_bytes());
        let key = *digest.as_ref().first_chunk().expect("a digest has 32 bytes");
        let mut table = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= table.next_sweep {
            table.next_sweep = now + SWEEP_INTERVAL;
            table.by_digest.retain(|_, meter| Arc::strong_count(meter) > 1 || !meter.is_idle(now));
        }
        if table.by_digest.len() >= MAX_METERS && !table.by_digest.contains_key(&key) {
            return table.overflow[limit.measure as usize].clone();
        }
        table.by_digest.entry(key).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use corelane_quorum::client_quota::Measure;

    use super::*;
    use crate::rate::cost;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn use_beyond_the_burst_is_debt_and_idle_time_saves_no_more_than_the_burst() {
        let (meter, burst) = (Meter::default(), 10 * SECOND);
        for now in [Instant::ZERO, Instant::ZERO + 1000 * SECOND] {
            assert_eq!(meter.charge(now, cost(1000.0, 100.0), burst), Duration::ZERO);
            assert_eq!(meter.charge(now, cost(300.0, 100.0), burst), 3 * SECOND);
            assert_eq!(meter.debt(now + SECOND, burst), 2 * SECOND);
            assert!(!meter.is_idle(now + 12 * SECOND) && meter.is_idle(now + 13 * SECOND));
        }
    }

    #[test]
    fn the_table_has_a_cap_and_forgets_idle_meters() {
        let (meters, now) = (Meters::default(), Instant::ZERO + SECOND);
        let meter_of = |id: usize, now| {
            let (id, measure) = (id.to_string(), Measure::ProducedBytes);
            meters.of(&Limit { measure, rate: 1.0, user: None, client_id: Some(&id) }, now)
        };
        let held = meter_of(0, now);
        (1..MAX_METERS).for_each(|id| drop(meter_of(id, now)));

        assert!(Arc::ptr_eq(&meter_of(MAX_METERS, now), &meter_of(MAX_METERS + 1, now)));
        assert!(Arc::ptr_eq(&held, &meter_of(0, now + SWEEP_INTERVAL)));
        assert_eq!(meters.0.lock().unwrap().by_digest.len(), 1);
    }
}
