//! A simulated machine, the one process that it runs, and what can happen to both.

use std::{
    cell::{Cell, RefCell},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use corelane_protocol::Uuid;

use super::{SimCore, SimDisk, World, core::Ending, lock};
use crate::platform::{Io, Reply, mailbox, scheduler::Scheduler, sync::Notify};

pub(super) struct Machine {
    pub name: String,
    /// Its place in the world's list, which is also how the network knows it.
    pub index: usize,
    pub disk: SimDisk,
    pub boot_id: Cell<Uuid>,
    pub clock_skew_ms: Cell<i64>,
    process: RefCell<Option<Rc<Process>>>,
}

#[derive(Default)]
pub(super) struct Process {
    pub id: u64,
    pub paused: Cell<bool>,
    pub ended: Cell<bool>,
    pub signalled: Cell<bool>,
    pub signal: Notify,
}

fn new_boot_id(world: &World) -> Uuid {
    Uuid(world.rng.borrow_mut().u128(..).to_be_bytes())
}

impl Machine {
    pub fn named(world: &World, name: &str) -> Rc<Self> {
        let mut machines = world.machines.borrow_mut();
        if let Some(known) = machines.iter().find(|machine| machine.name == name) {
            return known.clone();
        }
        let machine = Rc::new(Self {
            name: name.to_owned(),
            index: machines.len(),
            disk: SimDisk::default(),
            boot_id: Cell::new(new_boot_id(world)),
            clock_skew_ms: Cell::new(0),
            process: RefCell::default(),
        });
        machines.push(machine.clone());
        machine
    }

    pub fn new_process(&self, world: &World) -> Rc<Process> {
        let process = Rc::new(Process { id: world.new_id(), ..Process::default() });
        let previous = self.process.replace(Some(process.clone()));
        assert!(previous.is_none(), "{} is running a process already", self.name);
        process
    }

    fn stop_cores(&self, world: &World) {
        let Some(process) = self.process.take() else { return };
        process.ended.set(true);
        let cores = world.cores.borrow().clone();
        cores.iter().filter(|core| core.process.id == process.id).for_each(|core| core.stop());
    }

    /// Unlike in a kill, the tasks go first, so their sockets close in good order.
    pub fn exit(&self, world: &World) {
        self.stop_cores(world);
        lock(&world.network).drop_sockets_of(self.index);
    }
}

/// A test's handle on one host.
#[derive(Clone)]
pub struct Host {
    world: Rc<World>,
    machine: Rc<Machine>,
    test_scheduler: Rc<Scheduler>,
}

/// What a process's main future returned, or `None` if it was killed. It need not be awaited.
pub struct Exit<T>(Reply<T>);

impl<T> Future for Exit<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl Host {
    pub(super) fn new(world: &Rc<World>, machine: Rc<Machine>, test: &Rc<Scheduler>) -> Self {
        Self { world: world.clone(), machine, test_scheduler: test.clone() }
    }

    fn record(&self, event: &str) {
        self.world.record(event, self.machine.index as u64);
    }

    fn signal(&self, name: &str, effect: impl FnOnce(&Process)) {
        self.record(name);
        if let Some(process) = &*self.machine.process.borrow() {
            effect(process);
        }
    }

    pub fn name(&self) -> &str {
        &self.machine.name
    }

    pub fn disk(&self) -> &SimDisk {
        &self.machine.disk
    }

    pub fn is_running(&self) -> bool {
        self.machine.process.borrow().is_some()
    }

    /// Powers the host on if needed, and starts its process with `main` on the main core.
    /// The process, with all its cores, ends when `main` does.
    pub fn start<T: 'static>(&self, main: impl AsyncFnOnce(Io) -> T + 'static) -> Exit<T> {
        self.record("start");
        self.power_on();
        let (on_exit, exit) = mailbox::reply(&self.test_scheduler);
        let process = self.machine.new_process(&self.world);
        let core = SimCore::new(&self.world, &self.machine, &process);
        core.spawn_main(main, on_exit, Ending::Process);
        Exit(exit)
    }

    /// SIGTERM.
    pub fn terminate(&self) {
        self.signal("terminate", |process| {
            process.signalled.set(true);
            process.signal.notify_all();
        });
    }

    /// SIGSTOP. The host's kernel still takes connections and data.
    pub fn pause(&self) {
        self.signal("pause", |process| process.paused.set(true));
    }

    /// SIGCONT.
    pub fn resume(&self) {
        self.signal("resume", |process| process.paused.set(false));
    }

    /// SIGKILL. The page cache stays, writes in flight are applied in part, peers see resets,
    /// and file locks are freed.
    pub fn kill(&self) {
        self.record("kill");
        lock(&self.world.network).drop_sockets_of(self.machine.index);
        self.machine.stop_cores(&self.world);
    }

    /// Kills the process and loses any part of what was not synced. Peers hear nothing until the
    /// host is on again, with a new boot id.
    pub fn power_loss(&self) {
        self.record("power loss");
        lock(&self.world.network).power_off(self.machine.index);
        self.kill();
        self.machine.disk.lose_power(&mut self.world.rng.borrow_mut());
        self.machine.boot_id.set(new_boot_id(&self.world));
    }

    /// Brings the host back without a process, so that it refuses connections.
    pub fn power_on(&self) {
        lock(&self.world.network).power_on(self.machine.index);
    }

    /// Sets how far this host's wall clock is ahead of the world's.
    pub fn set_clock_skew_ms(&self, skew_ms: i64) {
        self.machine.clock_skew_ms.set(skew_ms);
    }
}
