//! The connections on the controller listener that are not a node's, or not known to be yet.
//!
//! They are few, and a new one ends an old one. So those without rights can neither keep nodes out
//! nor give the quorum's core much to do at one time.

use std::{
    cell::{Cell, RefCell},
    cmp::Reverse,
    collections::BTreeMap,
    net::IpAddr,
    rc::Rc,
};

use crate::platform::Socket;

const MAX_GUESTS: usize = 128;

#[derive(Default)]
pub(super) struct Guests {
    by_arrival: RefCell<BTreeMap<u64, (IpAddr, Socket)>>,
    arrivals: Cell<u64>,
}

/// Until this is dropped, the connection may have to make room for another.
pub(super) struct Guest {
    guests: Rc<Guests>,
    arrival: u64,
}

impl Guests {
    pub fn admit(self: &Rc<Self>, socket: &Socket) -> Guest {
        let arrival = self.arrivals.replace(self.arrivals.get() + 1);
        let mut all = self.by_arrival.borrow_mut();
        all.insert(arrival, (socket.peer_addr().ip(), socket.clone()));
        if all.len() > MAX_GUESTS
            && let Some(first) = first_to_go(all.iter().map(|(at, (address, _))| (*at, *address)))
            && let Some((_, socket)) = all.remove(&first)
        {
            socket.shutdown();
        }
        Guest { guests: self.clone(), arrival }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.guests.by_arrival.borrow_mut().remove(&self.arrival);
    }
}

/// The oldest from the address that has the most. `guests` are in order of arrival.
fn first_to_go(guests: impl Iterator<Item = (u64, IpAddr)>) -> Option<u64> {
    let mut by_address = BTreeMap::new();
    for (arrival, address) in guests {
        by_address.entry(address).or_insert((0_usize, Reverse(arrival))).0 += 1;
    }
    by_address.into_values().max().map(|(_, Reverse(oldest))| oldest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_from_one_address_ends_only_its_own_connections() {
        let chosen = |hosts: &[u8]| {
            first_to_go((0..).zip(hosts.iter().map(|host| IpAddr::from([192, 0, 2, *host]))))
        };

        assert_eq!(chosen(&[1, 9, 2, 9, 9, 1]), Some(1));
        assert_eq!(chosen(&[2, 3, 1]), Some(0));
    }
}
