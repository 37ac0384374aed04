//! Decides when appended batches count as stored, whichever way each one took to the disk.

use std::collections::VecDeque;

use corelane_protocol::Offset;
use corelane_storage::journal::Durability;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Stored once its segment is written, or synced.
    Segment(Durability),
    /// Stored once this frame of that journal is.
    Journal(Durability, u64),
}

#[derive(Clone, Copy, Debug)]
struct Run {
    end: Offset,
    route: Route,
    journalled: bool,
    /// A synced batch is worthless behind a hole, so unsynced ones before it must be synced too.
    needs_synced: Offset,
}

/// Batches become stored strictly in order, so that recovery finds no gap below one.
#[derive(Debug)]
pub(super) struct Unstored {
    runs: VecDeque<Run>,
    stored_end: Offset,
    /// The end of the newest batch that only a sync of its segment can make durable.
    fragile_end: Offset,
    pub(super) must_write_through: Offset,
    pub(super) must_sync_through: Offset,
}

impl Unstored {
    pub(super) fn new(end: Offset) -> Self {
        Self {
            runs: VecDeque::new(),
            stored_end: end,
            fragile_end: end,
            must_write_through: Offset(0),
            must_sync_through: Offset(0),
        }
    }

    pub(super) fn stored_end(&self) -> Offset {
        self.stored_end
    }

    /// Returns whether the batch starts a run, as opposed to joining the one before it.
    pub(super) fn push(&mut self, end: Offset, route: Route) -> bool {
        let needs_synced = self.demand(end, route);
        let joins = self
            .runs
            .pop_back_if(|last| last.route == route && matches!(route, Route::Journal(..)))
            .is_some();
        self.runs.push_back(Run { end, route, journalled: false, needs_synced });
        !joins
    }

    fn demand(&mut self, end: Offset, route: Route) -> Offset {
        if !matches!(route, Route::Journal(Durability::Synced, _)) {
            self.fragile_end = self.fragile_end.max(end);
        }
        if let Route::Segment(_) = route {
            self.must_write_through = self.must_write_through.max(end);
        }
        let (Route::Segment(Durability::Synced) | Route::Journal(Durability::Synced, _)) = route
        else {
            return Offset(0);
        };
        self.must_sync_through = self.fragile_end;
        self.fragile_end
    }

    /// The batches of a frame that failed take the way through their segment instead.
    pub(super) fn frame_finished(&mut self, durability: Durability, frame: u64, succeeded: bool) {
        for place in 0..self.runs.len() {
            let run = self.runs[place];
            if run.route != Route::Journal(durability, frame) {
                continue;
            }
            self.runs[place] = match (succeeded, Route::Segment(durability)) {
                (true, _) => Run { journalled: true, ..run },
                (false, route) => Run { route, needs_synced: self.demand(run.end, route), ..run },
            };
        }
    }

    /// Returns the offset below which everything is stored.
    pub(super) fn advance(&mut self, written_end: Offset, synced_end: Offset) -> Offset {
        while let Some(run) = self.runs.pop_front_if(|run| {
            let arrived = if let Route::Segment(_) = run.route {
                written_end >= run.end
            } else {
                run.journalled
            };
            arrived && synced_end >= run.needs_synced
        }) {
            self.stored_end = run.end;
        }
        self.stored_end
    }
}

#[cfg(test)]
mod tests {
    use Durability::*;

    use super::*;

    #[test]
    fn a_journalled_batch_waits_for_the_segment_write_before_it() {
        let mut unstored = Unstored::new(Offset(0));
        unstored.push(Offset(5), Route::Segment(Written));
        unstored.push(Offset(6), Route::Journal(Written, 1));
        unstored.frame_finished(Written, 1, true);
        assert_eq!(unstored.advance(Offset(0), Offset(0)), Offset(0));
        assert_eq!(unstored.advance(Offset(5), Offset(0)), Offset(6));
    }

    #[test]
    fn a_synced_batch_needs_one_sync_of_what_was_there_before_and_then_only_the_journal() {
        let mut unstored = Unstored::new(Offset(10));
        unstored.push(Offset(11), Route::Journal(Synced, 1));
        unstored.frame_finished(Synced, 1, true);
        assert_eq!(unstored.advance(Offset(10), Offset(4)), Offset(10));
        assert_eq!(unstored.advance(Offset(10), Offset(10)), Offset(11));

        unstored.push(Offset(12), Route::Journal(Synced, 2));
        unstored.frame_finished(Synced, 2, true);
        assert_eq!(unstored.advance(Offset(10), Offset(10)), Offset(12));
    }

    #[test]
    fn the_batches_of_a_failed_frame_need_their_segment_synced() {
        let mut unstored = Unstored::new(Offset(0));
        assert!(unstored.push(Offset(1), Route::Journal(Synced, 1)));
        assert!(!unstored.push(Offset(2), Route::Journal(Synced, 1)));
        unstored.frame_finished(Synced, 1, false);
        assert_eq!(
            (unstored.must_write_through, unstored.must_sync_through),
            (Offset(2), Offset(2))
        );
        assert_eq!(unstored.advance(Offset(2), Offset(0)), Offset(0));
        assert_eq!(unstored.advance(Offset(2), Offset(2)), Offset(2));
    }
}
