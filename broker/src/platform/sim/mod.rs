//! Any number of hosts, with their cores, disks and network, on one thread and from one seed.
//!
//! ```text
//! let sim = Sim::new(seed);
//! let host = sim.host("node-1");
//! sim.run(async {
//!     host.start(async |io| serve(io).await);
//!     let socket = sim.io().connect("node-1", 9092).await;
//!     host.power_loss();
//! });
//! ```

mod core;
mod disk;
mod files;
mod folders;
mod host;
mod inode;
mod network;
mod sockets;

use std::{
    cell::{Cell, RefCell},
    pin::pin,
    rc::Rc,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Waker},
    time::Duration,
};

pub(super) use self::core::SimCore;
pub use disk::{DiskFault, SimDisk};
pub(super) use files::{HeldLock, OpenFile};
pub use host::{Exit, Host};
pub(super) use sockets::{OpenListener, OpenSocket};

use super::{Instant, Io, Sleep, io::Backend, tasks::Woken};
use host::Machine;
use network::Network;

/// Late enough that subtracting a timeout from the time does not saturate.
const START: Instant = Instant::from_nanos(30 * 86_400 * 1_000_000_000);
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(3600);

/// A simulated world. Time passes only inside [`Sim::run`].
pub struct Sim {
    world: Rc<World>,
    /// The test's own core, on a host named `test`.
    own_core: Rc<SimCore>,
    seed: u64,
    time_limit: Cell<Duration>,
}

struct World {
    now: Cell<Instant>,
    rng: RefCell<fastrand::Rng>,
    trace: Cell<u64>,
    next_id: Cell<u64>,
    machines: RefCell<Vec<Rc<Machine>>>,
    cores: RefCell<Vec<Rc<SimCore>>>,
    /// Behind a lock only because the sockets that point at it must be `Send`.
    network: Arc<Mutex<Network>>,
}

thread_local! {
    static WHEREABOUTS: RefCell<(Instant, String)> = const { RefCell::new((START, String::new())) };
}

/// The time since the start, and the host whose code is running. For log lines.
pub fn whereabouts() -> (Duration, String) {
    WHEREABOUTS.with_borrow(|(now, host)| (*now - START, host.clone()))
}

/// Ignores poison, so that a failed test unwinds with its own message.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Mostly between `typical_us` and twice that, with a tail that reorders things.
fn latency(rng: &mut fastrand::Rng, typical_us: u64) -> Duration {
    let spread = if rng.u8(..) < 4 { 30 } else { 2 };
    Duration::from_nanos(rng.u64(typical_us * 1000..=typical_us * 1000 * spread))
}

impl World {
    /// Adds an event, with its time, to the trace.
    fn record(&self, what: &str, detail: u64) {
        let time = self.now.get().duration_since(START).as_nanos() as u64;
        let what = corelane_protocol::crc32c(what.as_bytes());
        self.trace.set(mix(mix(mix(self.trace.get(), time), what.into()), detail));
    }

    fn enter(&self, machine: &Machine) {
        WHEREABOUTS.with_borrow_mut(|(now, host)| {
            *now = self.now.get();
            host.clone_from(&machine.name);
        });
    }

    fn new_id(&self) -> u64 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    fn advance_to(&self, time: Instant) {
        self.now.set(self.now.get().max(time));
        lock(&self.network).advance_to(self.now.get());
    }

    fn next_event(&self) -> Option<Instant> {
        let cores = self.cores.borrow();
        let deadlines = cores.iter().filter_map(|core| core.next_deadline());
        deadlines.chain(lock(&self.network).next_arrival()).min()
    }
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let world = Rc::new(World {
            now: Cell::new(START),
            network: Arc::new(Mutex::new(Network::new(rng.fork(), START))),
            rng: RefCell::new(rng),
            trace: Cell::new(0),
            next_id: Cell::new(0),
            machines: RefCell::default(),
            cores: RefCell::default(),
        });
        let machine = Machine::named(&world, "test");
        let own_core = SimCore::new(&world, &machine, &machine.new_process(&world));
        Self { world, own_core, seed, time_limit: Cell::new(DEFAULT_TIME_LIMIT) }
    }

    /// The host of that name, made with an empty disk when first asked for.
    pub fn host(&self, name: &str) -> Host {
        Host::new(&self.world, Machine::named(&self.world, name), &self.own_core.scheduler)
    }

    /// The test's own core, on the host `test`: the place for clients.
    pub fn io(&self) -> Io {
        Io(Backend::Sim(self.own_core.clone()))
    }

    pub fn now(&self) -> Instant {
        self.world.now.get()
    }

    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.io().sleep(duration)
    }

    /// How much virtual time one `run` may take; an hour unless set.
    pub fn set_time_limit(&self, limit: Duration) {
        self.time_limit.set(limit);
    }

    /// A hash over every turn, disk operation, packet and fault so far, with their times.
    pub fn trace_hash(&self) -> u64 {
        mix(self.world.trace.get(), lock(&self.world.network).trace)
    }

    /// Runs the world until `test` ends. Hosts live on into the next call.
    ///
    /// # Panics
    /// If a task does, if nothing can ever run again, or when the time limit passes.
    pub fn run<T>(&self, test: impl Future<Output = T>) -> T {
        let _seed = NameSeedOnPanic(self.seed);
        let world = &*self.world;
        let (started, limit) = (self.now(), self.time_limit.get());
        let mut test = pin!(test);
        let woken = Woken::new();
        let waker = Waker::from(woken.clone());
        let mut runnable = Vec::new();
        loop {
            if woken.is_set() {
                woken.clear();
                world.enter(&self.own_core.machine);
                if let Poll::Ready(output) = test.as_mut().poll(&mut Context::from_waker(&waker)) {
                    return output;
                }
            }
            runnable.extend(world.cores.borrow().iter().filter(|core| core.is_runnable()).cloned());
            if runnable.is_empty() && !woken.is_set() {
                let Some(next) = world.next_event() else {
                    let elapsed = self.now() - started;
                    panic!("deadlock after {elapsed:?}: every task waits, and no timer is set");
                };
                world.advance_to(next);
            } else {
                if !runnable.is_empty() {
                    let chosen = world.rng.borrow_mut().usize(..runnable.len());
                    world.enter(&runnable[chosen].machine);
                    runnable[chosen].run_turn();
                    runnable.clear();
                }
                // Work takes time, so that busy tasks cannot hold the clock still.
                let cost = latency(&mut world.rng.borrow_mut(), 2);
                world.advance_to(self.now() + cost);
            }
            assert!(self.now() <= started + limit, "the run passed its time limit of {limit:?}");
        }
    }
}

/// Faults of the network. A link is one direction between two hosts.
impl Sim {
    fn index_of(&self, name: &str) -> usize {
        let machines = self.world.machines.borrow();
        let found = machines.iter().position(|machine| machine.name == name);
        found.unwrap_or_else(|| panic!("there is no host named {name}"))
    }

    fn change_link(&self, from: &str, to: &str, change: impl FnOnce(&mut network::Link)) {
        let (from, to) = (self.index_of(from), self.index_of(to));
        self.world.record("change link", (from << 16 | to) as u64);
        lock(&self.world.network).change_link(from, to, change);
    }

    /// Adds `delay` to all that `from` sends to `to` from now on.
    pub fn delay_link(&self, from: &str, to: &str, delay: Duration) {
        self.change_link(from, to, |link| link.delay = delay);
    }

    /// Holds back all that `from` sends to `to`, until the link is healed.
    pub fn block_link(&self, from: &str, to: &str) {
        self.change_link(from, to, |link| link.blocked = true);
    }

    /// Ends a block and a delay. What was held back arrives, as TCP would resend it.
    pub fn heal_link(&self, from: &str, to: &str) {
        self.change_link(from, to, |link| *link = network::Link::default());
    }

    /// How many connections to this port have been tried, on any host.
    pub fn connections_made_to(&self, port: u16) -> usize {
        lock(&self.world.network).connects_by_port.get(&port).copied().unwrap_or(0)
    }

    /// Resets every connection between the two hosts, at both ends.
    pub fn reset_connections(&self, one: &str, other: &str) {
        let (one, other) = (self.index_of(one), self.index_of(other));
        self.world.record("reset connections", (one << 16 | other) as u64);
        lock(&self.world.network).reset_between(one, other);
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        // Tasks hold their cores, and cores the world, so nothing is freed until the tasks end.
        for core in self.world.cores.take() {
            core.scheduler.tasks.close();
        }
    }
}

struct NameSeedOnPanic(u64);

impl Drop for NameSeedOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the simulation failed with seed {}", self.0);
        }
    }
}
