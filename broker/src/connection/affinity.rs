//! Decides when a connection's traffic belongs to another core so clearly that it should move there.

use crate::shard::CoreId;

/// A request for the candidate gains one point, and any other loses this many. So a connection
/// moves only if more than three quarters of its requests would be spared their hop.
const PENALTY: u32 = 3;
const POINTS_TO_MOVE: u32 = 16;
/// Away from home, a request that is not for this core gains `PENALTY`, and one that is loses this.
/// So a connection goes back below three fifths. Otherwise those that once gathered on a busy core
/// would keep it busy, wherever their partitions have moved since.
const STAYING_CREDIT: u32 = 2;
const POINTS_TO_GO_HOME: u32 = 128;

pub(super) struct Affinity {
    here: CoreId,
    candidate: CoreId,
    points: u32,
    /// The core that the connection was dealt to.
    home: CoreId,
    points_for_home: u32,
}

impl Affinity {
    pub(super) fn new(here: CoreId, home: CoreId) -> Self {
        Self { here, candidate: here, points: 0, home, points_for_home: 0 }
    }

    /// `only_core` owns every partition of the request. Returns the core to move to.
    pub(super) fn observe(&mut self, only_core: Option<CoreId>) -> Option<CoreId> {
        match only_core.filter(|core| *core != self.here) {
            Some(core) if core == self.candidate || self.points == 0 => {
                (self.candidate, self.points) = (core, self.points + 1);
            }
            _ => self.points = self.points.saturating_sub(PENALTY),
        }
        self.points_for_home = match self.here == self.home || only_core == Some(self.here) {
            true => self.points_for_home.saturating_sub(STAYING_CREDIT),
            false => self.points_for_home + PENALTY,
        };
        let home = (self.points_for_home >= POINTS_TO_GO_HOME).then_some(self.home);
        (self.points >= POINTS_TO_MOVE).then_some(self.candidate).or(home)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_move(pattern: &[usize]) -> Option<CoreId> {
        first_move_with_home(0, pattern)
    }

    fn first_move_with_home(home: usize, pattern: &[usize]) -> Option<CoreId> {
        let mut affinity = Affinity::new(CoreId(0), CoreId(home));
        pattern.iter().cycle().take(1000).find_map(|core| affinity.observe(Some(CoreId(*core))))
    }

    #[test]
    fn a_connection_follows_the_core_that_has_most_of_its_traffic() {
        assert_eq!(first_move(&[2]), Some(CoreId(2)));
        assert_eq!(first_move(&[2, 2, 2, 2, 2, 0]), Some(CoreId(2)));
    }

    #[test]
    fn a_connection_goes_home_once_its_traffic_no_longer_favours_the_core_it_moved_to() {
        assert_eq!(first_move_with_home(3, &[0, 1]), Some(CoreId(3)));
        assert_eq!(first_move_with_home(3, &[0, 0, 1]), None);
        assert_eq!(first_move_with_home(3, &[1]), Some(CoreId(1)));
    }

    #[test]
    fn a_connection_with_local_or_mixed_traffic_stays() {
        assert_eq!(first_move(&[0]), None);
        assert_eq!(first_move(&[1, 2]), None);
        assert_eq!(first_move(&[1, 1, 0]), None);
    }
}
