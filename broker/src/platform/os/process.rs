//! What all cores of a process share: limits, signals and facts about the host.

use std::{
    io,
    os::fd::AsRawFd,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use corelane_protocol::Uuid;
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    rand::{GetRandomFlags, getrandom},
};
use socket2::{Domain, Socket, Type};

use super::{Interest, OpenSocket, OsCore, checked, cpus};

pub(super) struct Process {
    /// The CPUs that the main thread had before it was pinned.
    pub allowed_cpus: Vec<usize>,
    boot_id: Uuid,
    open_file_limit: usize,
}

impl Process {
    pub fn prepare() -> Self {
        // sendfile has no flag that turns SIGPIPE off.
        // SAFETY: ignoring a signal runs none of our code.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        Self {
            allowed_cpus: cpus::allowed(),
            boot_id: read_boot_id().unwrap_or_else(|| Uuid(entropy())),
            open_file_limit: raise_open_file_limit(),
        }
    }
}

fn read_boot_id() -> Option<Uuid> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let id = u128::from_str_radix(&text.trim().replace('-', ""), 16).ok()?;
    Some(Uuid(id.to_be_bytes()))
}

fn raise_open_file_limit() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, the limit that stays is the one to report.
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

pub(super) fn entropy() -> [u8; 16] {
    let mut bytes = [0; 16];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .expect("the kernel supplies random bytes");
    bytes
}

/// The signal handler writes to one end of a socket pair; the other stays readable from then on.
struct SignalPair {
    writer: Socket,
    reader: Arc<OpenSocket>,
}

static SIGNAL_PAIR: OnceLock<SignalPair> = OnceLock::new();
static SIGNALLED: AtomicBool = AtomicBool::new(false);

extern "C" fn on_shutdown_signal(_: libc::c_int) {
    if !SIGNALLED.swap(true, SeqCst)
        && let Some(pair) = SIGNAL_PAIR.get()
    {
        // SAFETY: `write` may be called in a handler, and reads one live byte. The one write ever
        // made to this socket cannot fail, so it leaves `errno` alone.
        unsafe { libc::write(pair.writer.as_raw_fd(), b"!".as_ptr().cast(), 1) };
    }
}

pub(super) fn catch_shutdown_signals() -> io::Result<&'static Arc<OpenSocket>> {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _alone = INSTALLING.lock().unwrap();
    if let Some(pair) = SIGNAL_PAIR.get() {
        return Ok(&pair.reader);
    }
    let (writer, reader) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    let pair = SIGNAL_PAIR.get_or_init(|| SignalPair { writer, reader: OpenSocket::new(reader) });
    for signal in [libc::SIGTERM, libc::SIGINT] {
        // SAFETY: all zeroes is a valid `sigaction`, and the handler only uses atomics and `write`.
        checked(unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_shutdown_signal as *const () as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut()) as isize
        })?;
    }
    Ok(&pair.reader)
}

/// For a command without cores. From the first call on, SIGTERM and Ctrl-C only make this true.
pub(crate) fn has_shutdown_signal_come() -> bool {
    catch_shutdown_signals().is_ok() && SIGNALLED.load(SeqCst)
}

impl OsCore {
    pub async fn shutdown_signal(&self) {
        let reader = catch_shutdown_signals().expect("shutdown signals can be caught");
        while !SIGNALLED.load(SeqCst) {
            self.until_ready(reader, Interest::Read).await.expect("a socket pair can be polled");
        }
    }

    pub fn entropy(&self) -> [u8; 16] {
        entropy()
    }

    pub fn boot_id(&self) -> Uuid {
        self.process.boot_id
    }

    pub fn host_name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }

    pub fn open_file_limit(&self) -> usize {
        self.process.open_file_limit
    }
}
