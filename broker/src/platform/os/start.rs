//! Choosing an engine, and the life of a core's thread.

use std::{
    cell::{Cell, RefCell},
    io,
    os::fd::AsFd,
    rc::Rc,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};
use rustix::{
    event::{EventfdFlags, eventfd},
    process::{Resource, getrlimit},
};

use super::{
    AbortOnPanic, Driver, Epoll, Helpers, MAX_SYNCS, OsCore, Process, Ring, Turns, cpus, process,
    turns::CLOCKS,
};
use crate::platform::{
    CoreSpec, DEFAULT_RING_ENTRIES, EngineChoice, EngineKind, Instant, Io, ReplyTo,
    io::{Backend, CoreMain},
    scheduler::Scheduler,
    sync::Semaphore,
    tasks::Executor,
};

const GLOMMIO_MEMLOCK_BYTES: u64 = 512 * 1024;
/// When glommio's preemption timer fires, it can park with tasks still runnable.
const NEVER: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Runs a core on the calling thread until `main` ends.
pub fn run_main_core<T>(
    choice: EngineChoice,
    spec: CoreSpec,
    main: impl AsyncFnOnce(Io) -> T,
) -> io::Result<T> {
    // A unit test shares its process: its failure must unwind, and signals must still end it.
    let _abort = if cfg!(test) { None } else { Some(AbortOnPanic) };
    if !cfg!(test) {
        process::catch_shutdown_signals()?;
    }
    super::allocator::keep_freed_memory_longer();
    let process = Arc::new(Process::prepare());
    let cpus = pin(&spec, &process)?;
    let core = start_chosen(choice, |kind| {
        ReadyCore::new(kind, &spec, DEFAULT_RING_ENTRIES, &cpus, &process)
    });
    let output = core.map(|core| core.run(main));
    // Best effort: the CPUs that the process may use can have changed meanwhile.
    _ = cpus::hold_thread_to(&process.allowed_cpus);
    output
}

fn start_chosen<C>(
    choice: EngineChoice,
    start: impl Fn(EngineKind) -> io::Result<C>,
) -> io::Result<C> {
    match choice {
        EngineChoice::Epoll => start(EngineKind::Epoll),
        EngineChoice::Uring => start(EngineKind::Uring),
        EngineChoice::Auto => start(EngineKind::Uring).or_else(|error| {
            tracing::warn!("falling back to the epoll engine, which costs more CPU: {error}");
            start(EngineKind::Epoll)
        }),
    }
}

/// Sets up what a core on io_uring needs, and lets go of it.
pub(super) fn probe_uring() -> io::Result<()> {
    let bell = eventfd(0, EventfdFlags::CLOEXEC)?;
    let ring = Ring::new(bell, DEFAULT_RING_ENTRIES, &cpus::allowed());
    ring.and_then(|_ring| make_glommio()).map(drop).map_err(explain_uring_failure)
}

fn explain_uring_failure(error: io::Error) -> io::Error {
    let advice = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => {
            "this host forbids or lacks it; allow the io_uring system calls in the container's \
             seccomp profile and in the sysctl kernel.io_uring_disabled"
        }
        Some(libc::EINVAL) => "it needs Linux 6.1 or later; upgrade the kernel",
        Some(libc::EMFILE | libc::ENFILE) => "too few files may be open; raise `ulimit -n`",
        _ => "it needs 512 KiB of locked memory for each core; raise `ulimit -l`",
    };
    let message = format!("io_uring cannot start ({error}): {advice}, or set io.engine=epoll");
    io::Error::new(error.kind(), message)
}

/// Holds the calling thread to the core's CPUs, and returns them.
fn pin(spec: &CoreSpec, process: &Process) -> io::Result<Vec<usize>> {
    let Some(cpu) = spec.cpu else {
        // This undoes the pin that a thread inherits from the core that started it.
        _ = cpus::hold_thread_to(&process.allowed_cpus);
        return Ok(process.allowed_cpus.clone());
    };
    cpus::hold_thread_to(&[cpu]).map(|()| vec![cpu]).map_err(|error| {
        let (name, allowed) = (&spec.name, &process.allowed_cpus);
        let message = format!(
            "cannot pin {name} to CPU {cpu} ({error}); \
             choose core.cpus and core.controller.cpu from {allowed:?}"
        );
        io::Error::new(error.kind(), message)
    })
}

/// A core that has all it needs from the kernel, on the thread that will run it.
struct ReadyCore {
    core: Rc<OsCore>,
    glommio: Option<LocalExecutor>,
}

impl ReadyCore {
    fn new(
        kind: EngineKind,
        spec: &CoreSpec,
        ring_entries: u32,
        cpus: &[usize],
        process: &Arc<Process>,
    ) -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (driver, executor, glommio) = match kind {
            EngineKind::Uring => {
                // Our ring comes first, because glommio panics where io_uring is missing.
                let ring = Ring::new(bell.try_clone()?, ring_entries, cpus)
                    .map_err(explain_uring_failure)?;
                let glommio = make_glommio().map_err(explain_uring_failure)?;
                (Driver::Ring(ring), Executor::Glommio, Some(glommio))
            }
            EngineKind::Epoll => (Driver::Epoll(Epoll::new(bell.as_fd())?), Executor::Own, None),
        };
        let seed = u128::from_ne_bytes(process::entropy()) as u64;
        let core = Rc::new(OsCore {
            scheduler: Scheduler::new(executor, Some(bell), CLOCKS),
            driver,
            helpers: Helpers::new(&spec.name, cpus),
            syncs: Semaphore::new(MAX_SYNCS),
            process: process.clone(),
            rng: RefCell::new(fastrand::Rng::with_seed(seed)),
            now: Cell::new(Instant::ZERO),
            turn_ends_at: Cell::new(Instant::ZERO),
            accepted_this_turn: Cell::new(0),
            turns: Turns::new(&spec.name),
            inline_writes: Default::default(),
        });
        Ok(Self { core, glommio })
    }

    /// When this returns, nothing that the core started is still running.
    fn run<T>(self, main: impl AsyncFnOnce(Io) -> T) -> T {
        let core = self.core;
        let life = async {
            let output = core.drive(main(Io(Backend::Os(core.clone())))).await;
            core.scheduler.tasks.close();
            match &core.driver {
                Driver::Ring(ring) => ring.wait_for_abandoned(),
                Driver::Epoll(epoll) => epoll.forget_sockets(),
            }
            core.scheduler.tasks.run_pass().await; // lets glommio free what it kept of each task
            output
        };
        let output = match self.glommio {
            Some(glommio) => glommio.run(life),
            None => futures_lite::future::block_on(life),
        };
        core.helpers.finish();
        output
    }
}

fn make_glommio() -> io::Result<LocalExecutor> {
    if let Some(limit) = getrlimit(Resource::Memlock).current
        && limit < GLOMMIO_MEMLOCK_BYTES
    {
        return Err(io::Error::other(format!("locked memory is limited to {} KiB", limit / 1024)));
    }
    // The thread is pinned already, and glommio's own rings carry no I/O.
    let builder = LocalExecutorBuilder::new(Placement::Unbound);
    let made = builder.preempt_timer(NEVER).io_memory(0).ring_depth(8).make();
    made.map_err(io::Error::from)
}

impl OsCore {
    /// Blocks until the new thread has its engine, which takes about a millisecond.
    pub fn start_core(
        &self,
        spec: CoreSpec,
        ring_entries: u32,
        main: CoreMain,
        on_end: ReplyTo<()>,
    ) -> io::Result<()> {
        let kind = match self.driver {
            Driver::Ring(_) => EngineKind::Uring,
            Driver::Epoll(_) => EngineKind::Epoll,
        };
        let process = self.process.clone();
        let (report, outcome) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name(spec.name.clone()).stack_size(8 << 20);
        thread.spawn(move || {
            let _abort = AbortOnPanic;
            let cpus = pin(&spec, &process);
            match cpus.and_then(|cpus| ReadyCore::new(kind, &spec, ring_entries, &cpus, &process)) {
                Ok(core) => {
                    _ = report.send(Ok(()));
                    core.run(async |io| main(io).await);
                    on_end.send(());
                }
                Err(error) => _ = report.send(Err(error)),
            }
        })?;
        outcome.recv().expect("a new core reports how its start went")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forbidden(kind: EngineKind) -> io::Result<EngineKind> {
        match kind {
            EngineKind::Uring => {
                Err(explain_uring_failure(io::Error::from_raw_os_error(libc::EPERM)))
            }
            EngineKind::Epoll => Ok(kind),
        }
    }

    #[test]
    fn auto_prefers_uring_and_falls_back_where_it_is_forbidden() {
        assert_eq!(start_chosen(EngineChoice::Auto, Ok).unwrap(), EngineKind::Uring);
        assert_eq!(start_chosen(EngineChoice::Auto, forbidden).unwrap(), EngineKind::Epoll);
    }

    #[test]
    fn asking_for_a_forbidden_uring_fails_with_cause_and_fix() {
        let message = start_chosen(EngineChoice::Uring, forbidden).unwrap_err().to_string();

        assert!(message.contains("seccomp") && message.contains("io.engine=epoll"), "{message}");
    }

    #[test]
    fn pinning_to_a_missing_cpu_names_the_setting() {
        let spec = CoreSpec { name: "core-0".into(), cpu: Some(100_000) };

        let error = run_main_core(EngineChoice::Epoll, spec, async |_| ()).unwrap_err();

        assert!(error.to_string().contains("core.cpus"), "{error}");
    }
}
