//! A core's handle on the outside.

use std::{io, path::Path, rc::Rc, time::Duration};

use bytes::{Bytes, BytesMut};
use corelane_protocol::Uuid;
use corelane_storage::{DirEntry, Disk, OpenMode};
use futures_lite::future;

use super::{
    CoreLoad, CoreSpec, DEFAULT_RING_ENTRIES, File, FileLock, Instant, Listener, Receiver, Reply,
    ReplyTo, Sender, Sleep, Socket, handles::Holds, mailbox, os::OsCore, scheduler::Scheduler,
    tasks::BoxedTask,
};

/// Everything that code on a core can do to the outside. It stays on its core.
///
/// Any of its futures may be dropped at any time. A dropped write may still happen, a dropped
/// send may be cut short, and a dropped `recv` may lose bytes.
#[derive(Clone)]
pub struct Io(pub(super) Backend);

#[derive(Clone)]
pub(super) enum Backend {
    Os(Rc<OsCore>),
    #[cfg(any(test, feature = "sim"))]
    Sim(Rc<super::sim::SimCore>),
}

/// Makes a new core's main future, on that core.
pub(super) type CoreMain = Box<dyn FnOnce(Io) -> BoxedTask + Send>;

macro_rules! on_backend {
    ($io:expr, $core:ident => $call:expr) => {
        match &$io.0 {
            Backend::Os($core) => $call,
            #[cfg(any(test, feature = "sim"))]
            Backend::Sim($core) => $call,
        }
    };
}

/// Cores, tasks and messages.
impl Io {
    fn scheduler(&self) -> &Rc<Scheduler> {
        on_backend!(self, core => &core.scheduler)
    }

    /// Starts another core on the same engine. It ends when the future that `main` makes does,
    /// and takes its other tasks with it. The returned future ends after that.
    pub fn start_core<Main, Run>(
        &self,
        spec: CoreSpec,
        main: Main,
    ) -> io::Result<impl Future<Output = ()> + use<Main, Run>>
    where
        Main: FnOnce(Io) -> Run + Send + 'static,
        Run: Future<Output = ()> + 'static,
    {
        self.start_core_with_ring(spec, DEFAULT_RING_ENTRIES, main)
    }

    /// As `start_core`, with a submission queue of this size if the engine has one.
    pub fn start_core_with_ring<Main, Run>(
        &self,
        spec: CoreSpec,
        ring_entries: u32,
        main: Main,
    ) -> io::Result<impl Future<Output = ()> + use<Main, Run>>
    where
        Main: FnOnce(Io) -> Run + Send + 'static,
        Run: Future<Output = ()> + 'static,
    {
        let (on_end, ended) = self.reply::<()>();
        let main: CoreMain = Box::new(|io| Box::pin(main(io)));
        on_backend!(self, core => core.start_core(spec, ring_entries, main, on_end))?;
        Ok(async move { ended.await.unwrap_or_default() })
    }

    /// `uring`, `epoll` or `sim`.
    pub fn engine_name(&self) -> &'static str {
        on_backend!(self, core => core.engine_name())
    }

    /// Runs `task` on this core until it or the core ends. It first runs after the caller yields.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let name = std::any::type_name_of_val(&task);
        self.scheduler().tasks.spawn(Box::pin(task), name);
    }

    /// Resumes once no other task is runnable or the turn's time is up, and before the next visit
    /// to the kernel. So one write can gather a whole turn's work and still leave in that visit.
    pub async fn end_of_turn(&self) {
        self.scheduler().turn_ending.notified().await;
    }

    /// A FIFO queue from any core to this one.
    pub fn mailbox<T>(&self) -> (Sender<T>, Receiver<T>) {
        mailbox::mailbox(self.scheduler())
    }

    /// A way for any core to give this one a single answer.
    pub fn reply<T>(&self) -> (ReplyTo<T>, Reply<T>) {
        mailbox::reply(self.scheduler())
    }

    /// Runs a call that blocks or takes long on a helper thread, even if this future is dropped.
    /// The simulator runs it at once.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        match &self.0 {
            Backend::Os(core) => core.off_core(|| Ok(call())).await,
            #[cfg(any(test, feature = "sim"))]
            Backend::Sim(_) => Ok(call()),
        }
    }

    /// Ends once the process has had SIGTERM or SIGINT, even if that was before this call.
    pub async fn shutdown_signal(&self) {
        on_backend!(self, core => core.shutdown_signal().await);
    }
}

/// How the core spends its time.
impl Io {
    pub fn load(&self) -> CoreLoad {
        let tasks = &self.scheduler().tasks;
        CoreLoad {
            background: tasks.meter.background.get(),
            tasks: tasks.count(),
            runnable: tasks.meter.runnable.get(),
            ..on_backend!(self, core => core.load())
        }
    }

    /// Says what the calling task does from now on, for the report of a stall.
    pub fn name_task(&self, name: &'static str) {
        self.scheduler().tasks.meter.name_running(name);
    }

    /// How long the core keeps polling after its last work, before it sleeps.
    pub fn set_spin(&self, spin: Duration) {
        on_backend!(self, core => core.set_spin(spin));
    }

    /// Whether the core's own thread makes the writes of `write_promptly_at`, while they are quick.
    pub fn set_inline_writes(&self, enabled: bool) {
        on_backend!(self, core => core.set_inline_writes(enabled));
    }

    /// The part of the core's time that tasks which `pace` themselves get while others have work.
    pub fn set_background_share(&self, share: f64) {
        self.scheduler().tasks.meter.background_share.set(share.clamp(0.01, 1.0));
    }
}

/// Time, randomness and facts about the host.
impl Io {
    pub fn now(&self) -> Instant {
        on_backend!(self, core => core.now())
    }

    /// Reads the clock, whereas `now` may be as old as the turn.
    pub fn precise_now(&self) -> Instant {
        on_backend!(self, core => core.read_clock())
    }

    /// Milliseconds since the Unix epoch. It can jump either way.
    pub fn wall_ms(&self) -> i64 {
        on_backend!(self, core => core.wall_ms())
    }

    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }

    pub fn sleep_until(&self, deadline: Instant) -> Sleep {
        Sleep::new(self.scheduler(), deadline)
    }

    /// `None`, with `work` dropped, if the deadline comes first. Ready work sets no timer.
    pub async fn timeout_at<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let expiry = async {
            self.sleep_until(deadline).await;
            None
        };
        future::or(async { Some(work.await) }, expiry).await
    }

    /// Fast, and not fit for secrets.
    pub fn random(&self) -> u64 {
        on_backend!(self, core => core.random())
    }

    /// A version 4 UUID. Its text never starts with a dash, which tools would take for an option.
    pub fn random_uuid(&self) -> Uuid {
        const BASE64_DASH: u8 = 62;
        loop {
            let mut bytes = on_backend!(self, core => core.entropy());
            bytes[6] = bytes[6] & 0x0f | 0x40;
            bytes[8] = bytes[8] & 0x3f | 0x80;
            if bytes[0] >> 2 != BASE64_DASH {
                return Uuid(bytes);
            }
        }
    }

    /// Changes when the host restarts. Where the kernel hides it, it changes with each process.
    pub fn boot_id(&self) -> Uuid {
        on_backend!(self, core => core.boot_id())
    }

    /// Sends systemd a line like `READY=1`, if it runs this process.
    pub fn tell_service_manager(&self, state: &str) {
        on_backend!(self, core => core.tell_service_manager(state));
    }

    pub fn host_name(&self) -> String {
        on_backend!(self, core => core.host_name())
    }

    /// How many files and sockets the whole process may have open.
    pub fn open_file_limit(&self) -> usize {
        on_backend!(self, core => core.open_file_limit())
    }

    /// That of the file system which holds `path`.
    pub async fn space(&self, path: &Path) -> io::Result<super::Space> {
        on_backend!(self, core => core.space(path).await)
    }

    /// Creates the file if needed and locks it against other processes, Java's among them.
    /// Fails with `WouldBlock` if it is held.
    pub async fn lock_file(&self, path: &Path) -> io::Result<FileLock> {
        on_backend!(self, core => core.lock_file(path).await.map(FileLock::hold))
    }
}

/// TCP.
impl Io {
    /// An empty `host` means every interface, IPv4 and IPv6. Port 0 takes a free port.
    pub async fn listen(&self, host: &str, port: u16) -> io::Result<Listener> {
        on_backend!(self, core => core.listen(host, port).await.map(Listener::hold))
    }

    /// The next connection. While the process is out of descriptors it waits rather than fails.
    pub async fn accept(&self, listener: &Listener) -> io::Result<Socket> {
        on_backend!(self, core => core.accept(listener.inner()).await.map(Socket::hold))
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Socket> {
        on_backend!(self, core => core.connect(host, port).await.map(Socket::hold))
    }

    /// Appends to `buffer`, within its spare capacity if it has any. A count of 0 means closed.
    pub async fn recv(
        &self,
        socket: &Socket,
        mut buffer: BytesMut,
    ) -> (io::Result<usize>, BytesMut) {
        if buffer.len() == buffer.capacity() {
            buffer.reserve(4096); // a read of nothing would look like a close
        }
        on_backend!(self, core => core.recv(socket.inner(), buffer).await)
    }

    /// Sends all of `pieces` and leaves it empty. `more` promises that more follows at once, so
    /// that a part-filled packet waits for it.
    pub async fn send(
        &self,
        socket: &Socket,
        pieces: &mut Vec<Bytes>,
        more: bool,
    ) -> io::Result<()> {
        on_backend!(self, core => core.send(socket.inner(), pieces, more).await)
    }

    /// Sends a range of a file without copying it, so the peer sees any change made to that range
    /// before it arrives. Fails with `UnexpectedEof` if the file ends early.
    pub async fn send_file(
        &self,
        socket: &Socket,
        file: &File,
        position: u64,
        len: usize,
    ) -> io::Result<()> {
        on_backend!(self, core => core.send_file(socket.inner(), file.inner(), position, len).await)
    }
}

impl Disk for Io {
    type File = File;

    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<File> {
        on_backend!(self, core => core.open(path, mode).await.map(File::hold))
    }

    async fn size(&self, file: &File) -> io::Result<u64> {
        on_backend!(self, core => core.size(file.inner()))
    }

    async fn read_at(&self, file: &File, position: u64, len: usize) -> io::Result<Bytes> {
        on_backend!(self, core => core.read_at(file.inner(), position, len).await)
    }

    async fn write_at(&self, file: &File, position: u64, pieces: Vec<Bytes>) -> io::Result<()> {
        on_backend!(self, core => core.write_at(file.inner(), position, pieces, false).await)
    }

    async fn write_promptly_at(
        &self,
        file: &File,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()> {
        on_backend!(self, core => core.write_promptly_at(file.inner(), position, pieces).await)
    }

    async fn write_synced_at(
        &self,
        file: &File,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()> {
        on_backend!(self, core => core.write_at(file.inner(), position, pieces, true).await)
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        on_backend!(self, core => core.sync(file.inner()).await)
    }

    async fn reserve(&self, file: &File, position: u64, len: u64) {
        on_backend!(self, core => core.reserve(file.inner(), position, len).await)
    }

    async fn truncate(&self, file: &File, size_bytes: u64) -> io::Result<()> {
        on_backend!(self, core => core.truncate(file.inner(), size_bytes).await)
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        on_backend!(self, core => core.create_dir(path).await)
    }

    async fn list_dir(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        on_backend!(self, core => core.list_dir(path).await)
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        on_backend!(self, core => core.sync_dir(path).await)
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        let Err(error) = on_backend!(self, core => core.rename(from, to).await) else {
            return Ok(());
        };
        // A network file system may report a failure after it has done the work.
        let took_effect = !is_missing(&error)
            && self.open(from, OpenMode::Existing).await.is_err_and(|it| is_missing(&it));
        if took_effect { Ok(()) } else { Err(error) }
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        on_backend!(self, core => core.remove_file(path).await)
    }

    async fn remove_dir(&self, path: &Path) -> io::Result<()> {
        on_backend!(self, core => core.remove_dir(path).await)
    }

    async fn pause(&self) {
        self.scheduler().visited.notified().await;
    }

    async fn pace(&self) {
        let meter = &self.scheduler().tasks.meter;
        meter.mark_running_as_background();
        self.pause().await;
        let rest_ends_at = meter.rest_until(self.now());
        if rest_ends_at > self.now() {
            self.sleep_until(rest_ends_at).await;
        }
    }
}
