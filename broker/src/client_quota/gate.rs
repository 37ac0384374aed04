//! Decides which new connections a broker takes.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use corelane_quorum::client_quota::ClientQuotas;

use super::{meter::Meter, rules::connection_rate_of};
use crate::{config::ConnectionLimits, platform::Instant, rate::cost};

const BURST: Duration = Duration::from_secs(1);
const FIRST_SWEEP_AT: usize = 1024;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum TurnedAway {
    #[error("{0} are open; raise the limit on open files")]
    NoFiles(usize),
    #[error("{0} are open; raise max.connections")]
    TooMany(usize),
    #[error("{0} has {1} open; raise max.connections.per.ip, or add an override")]
    TooManyFrom(IpAddr, usize),
    #[error("{0} is over its connection_creation_rate quota")]
    TooFastFrom(IpAddr),
}

/// Counts a connection until it is dropped, on any core.
pub(crate) struct Admission {
    _counted: [Arc<()>; 3],
}

#[derive(Default)]
struct Tally {
    open: Arc<()>,
    arrivals: Meter,
}

impl Tally {
    fn open(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }
}

pub(crate) struct Gate {
    /// What the limit on open files leaves for connections.
    capacity: usize,
    all: Tally,
    listeners: BTreeMap<String, Tally>,
    addresses: BTreeMap<IpAddr, Tally>,
    next_sweep_at: usize,
}

impl Gate {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            all: Tally::default(),
            listeners: BTreeMap::new(),
            addresses: BTreeMap::new(),
            next_sweep_at: FIRST_SWEEP_AT,
        }
    }

    /// Also returns how long the listener must pause, to keep to the rates of new connections.
    pub(crate) fn admit(
        &mut self,
        (listener, address): (&str, IpAddr),
        limits: &ConnectionLimits,
        quotas: &ClientQuotas,
        now: Instant,
    ) -> Result<(Admission, Duration), TurnedAway> {
        if self.addresses.len() >= self.next_sweep_at {
            self.addresses.retain(|_, tally| tally.open() > 0 || !tally.arrivals.is_idle(now));
            self.next_sweep_at = FIRST_SWEEP_AT.max(2 * self.addresses.len());
        }
        let on_listener = self.listeners.entry(listener.to_owned()).or_default();
        let from_address = self.addresses.entry(address).or_default();
        let open = self.all.open();
        // A share of the files is kept for other brokers.
        let kept = if limits.is_between_brokers { 0 } else { self.capacity / 16 };
        if open >= self.capacity - kept {
            return Err(TurnedAway::NoFiles(open));
        }
        if open >= limits.in_all && !limits.is_between_brokers {
            return Err(TurnedAway::TooMany(open));
        }
        if on_listener.open() >= limits.on_listener {
            return Err(TurnedAway::TooMany(on_listener.open()));
        }
        if from_address.open() >= *limits.overrides.get(&address).unwrap_or(&limits.per_address) {
            return Err(TurnedAway::TooManyFrom(address, from_address.open()));
        }
        if let Some(rate) = connection_rate_of(quotas, address) {
            let each = cost(1.0, rate);
            if !from_address.arrivals.debt(now, BURST.saturating_sub(each)).is_zero() {
                return Err(TurnedAway::TooFastFrom(address));
            }
            from_address.arrivals.charge(now, each, BURST);
        }
        let pause = |tally: &Tally, rate: Option<u32>| {
            let each = cost(1.0, rate?.max(1).into());
            Some(tally.arrivals.charge(now, each, BURST))
        };
        let rate_in_all = limits.rate_in_all.filter(|_| !limits.is_between_brokers);
        let pause = pause(&self.all, rate_in_all).max(pause(on_listener, limits.rate_on_listener));
        let _counted = [&self.all, on_listener, from_address].map(|tally| tally.open.clone());
        Ok((Admission { _counted }, pause.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: ConnectionLimits = ConnectionLimits {
        is_between_brokers: false,
        overrides: BTreeMap::new(),
        in_all: usize::MAX,
        on_listener: usize::MAX,
        per_address: usize::MAX,
        rate_in_all: None,
        rate_on_listener: None,
    };

    fn knock(
        gate: &mut Gate,
        (listener, host): (&str, u32),
        limits: &ConnectionLimits,
    ) -> Result<(Admission, Duration), TurnedAway> {
        let address = IpAddr::from(host.to_be_bytes());
        gate.admit((listener, address), limits, &ClientQuotas::default(), Instant::ZERO)
    }

    #[test]
    fn clients_leave_room_for_brokers_and_a_closed_connection_frees_its_place() {
        let mut gate = Gate::new(32);
        let mut open: Vec<_> =
            (0..40).flat_map(|host| knock(&mut gate, ("A", host), &OPEN)).collect();
        assert_eq!(open.len(), 30);

        let between_brokers = ConnectionLimits { is_between_brokers: true, ..OPEN };
        open.extend((0..9).flat_map(|host| knock(&mut gate, ("B", host), &between_brokers)));
        assert_eq!(open.len(), 32);

        open.truncate(29);
        assert!(knock(&mut gate, ("A", 1), &OPEN).is_ok());
    }

    #[test]
    fn a_listener_pauses_once_a_second_of_its_rate_is_used() {
        let (mut gate, limits) = (Gate::new(99), ConnectionLimits { rate_in_all: Some(4), ..OPEN });
        let pauses =
            [0; 6].map(|host| knock(&mut gate, ("A", host), &limits).unwrap().1.as_millis());
        assert_eq!(pauses, [0, 0, 0, 0, 250, 500]);
    }

    #[test]
    fn addresses_without_connections_are_forgotten() {
        let mut gate = Gate::new(99);
        (0..5000).for_each(|host| drop(knock(&mut gate, ("A", host), &OPEN)));
        assert!(gate.addresses.len() <= FIRST_SWEEP_AT);
    }
}
