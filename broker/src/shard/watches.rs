//! Parks a fetch until records arrive, on whichever cores its partitions live.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use corelane_protocol::Offset;
use corelane_storage::PartitionId;
use futures_util::future::select_all;
use rustc_hash::FxHashMap;

use super::{ByCore, CoreId, Route, Shard};
use crate::{
    partition::{Partition, Watch},
    platform::{Instant, ReplyTo},
};

/// The core on which the fetch is parked, and its number there.
type WatchId = (CoreId, u64);
/// Partitions, each with the watch's key in it.
type Registrations = Vec<(Rc<Partition>, usize)>;

#[derive(Default)]
pub(super) struct Watches {
    started_here: Cell<u64>,
    registered: RefCell<FxHashMap<WatchId, Registrations>>,
}

impl Shard {
    /// Waits until `missing_bytes` may have arrived above the high watermarks that were seen,
    /// something happens to a partition, or the deadline comes.
    pub(crate) async fn await_records(
        self: &Rc<Self>,
        seen: Vec<(Route, Offset)>,
        missing_bytes: usize,
        deadline: Instant,
    ) {
        let id =
            (self.core, self.watches.started_here.replace(self.watches.started_here.get() + 1));
        let mut by_core = ByCore::new();
        seen.into_iter()
            .for_each(|(route, offset)| by_core.push(route.core, (route.partition, offset)));
        let groups = by_core.into_groups();
        let cores: Vec<CoreId> = groups.iter().map(|(core, _)| *core).collect();
        // If the sum over all cores is enough, then one of them has had at least its share.
        let share = missing_bytes.div_ceil(cores.len().max(1));
        let wakes = groups.into_iter().map(|(core, seen)| {
            let (wake, woken) = self.io.reply();
            self.run_on(core, move |shard| shard.register(id, seen, share, wake));
            Box::pin(woken)
        });
        if !cores.is_empty() {
            self.io.timeout_at(deadline, select_all(wakes)).await;
        }
        cores.into_iter().for_each(|core| self.run_on(core, move |shard| shard.unregister(id)));
    }

    fn run_on(self: &Rc<Self>, core: CoreId, job: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        if core == self.core { job(self) } else { self.node.cores.post(core, job) }
    }

    fn register(
        &self,
        id: WatchId,
        seen: Vec<(PartitionId, Offset)>,
        missing_bytes: usize,
        wake: ReplyTo<()>,
    ) {
        let watch = Watch::new(missing_bytes, wake);
        let registrations = seen.into_iter().filter_map(|(partition, high_watermark)| {
            let partition = self.partition(partition).inspect_err(|_| watch.fire()).ok()?;
            let key = partition.watch(&watch, high_watermark);
            Some((partition, key))
        });
        self.watches.registered.borrow_mut().insert(id, registrations.collect());
    }

    fn unregister(&self, id: WatchId) {
        let registrations = self.watches.registered.borrow_mut().remove(&id);
        registrations.into_iter().flatten().for_each(|(partition, key)| partition.unwatch(key));
    }
}
