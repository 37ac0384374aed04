//! Decides when a connection's traffic belongs to another core so clearly that it should move there.

use crate::shard::CoreId;

/// A request for the candidate gains one point, and any other loses this many. So a connection
/// moves only if more than three quarters of its requests would be spared their hop.
const PENALTY: u32 = 3;
const POINTS_TO_MOVE: u32 = 16;

pub(super) struct Affinity {
    here: CoreId,
    candidate: CoreId,
    points: u32,
}

impl Affinity {
    pub(super) fn new(here: CoreId) -> Self {
        Self { here, candidate: here, points: 0 }
    }

    /// `only_core` owns every partition of the request. Returns the core to move to.
    pub(super) fn observe(&mut self, only_core: Option<CoreId>) -> Option<CoreId> {
        match only_core.filter(|core| *core != self.here) {
            Some(core) if core == self.candidate || self.points == 0 => {
                (self.candidate, self.points) = (core, self.points + 1);
            }
            _ => self.points = self.points.saturating_sub(PENALTY),
        }
        (self.points >= POINTS_TO_MOVE).then_some(self.candidate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_move(pattern: &[usize]) -> Option<CoreId> {
        let mut affinity = Affinity::new(CoreId(0));
        pattern.iter().cycle().take(1000).find_map(|core| affinity.observe(Some(CoreId(*core))))
    }

    #[test]
    fn a_connection_follows_the_core_that_has_most_of_its_traffic() {
        assert_eq!(first_move(&[2]), Some(CoreId(2)));
        assert_eq!(first_move(&[2, 2, 2, 2, 2, 0]), Some(CoreId(2)));
    }

    #[test]
    fn a_connection_with_local_or_mixed_traffic_stays() {
        assert_eq!(first_move(&[0]), None);
        assert_eq!(first_move(&[1, 2]), None);
        assert_eq!(first_move(&[1, 1, 0]), None);
    }
}
