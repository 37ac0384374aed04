//! Looks at a folder each second, and whenever much has been written to it.

use std::{
    io::{self, ErrorKind},
    path::Path,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use corelane_storage::{Disk, OpenMode};

use super::{DirState, LogDir, LogDirs, reserve::Reserve};
use crate::{
    config::Config,
    node::data_dir::{self, DataDirs},
    platform::{Io, Receiver, Sender, Space},
};

const BALLAST_FILE: &str = "corelane.reserve";
const INTERVAL: Duration = Duration::from_secs(1);
/// Counted one by one, so that a pause of the process is not taken for silence of the disk.
const MAX_SILENT_INTERVALS: u32 = 30;

/// Returns once each folder has had its first look, which makes room to start on a full disk.
/// The receiver hears of each change of state.
pub(crate) async fn watch(io: &Io, config: &Config, dirs: &DataDirs) -> (LogDirs, Receiver<()>) {
    let (changes, changed) = io.mailbox();
    let mut all = Vec::new();
    for path in &config.log_dirs {
        let mut watcher = Watcher::new(io, config, path, changes.clone());
        match dirs.unusable.iter().find(|(unusable, _)| unusable == path) {
            Some((_, cause)) => watcher.dir.fail(cause),
            None => watcher.look().await,
        }
        all.push(watcher.dir.clone());
        io.spawn(watcher.run());
    }
    if !dirs.log_dirs.contains(&dirs.metadata_dir) {
        // It holds no replicas, but needs its ballast.
        let mut watcher = Watcher::new(io, config, &dirs.metadata_dir.path, changes);
        watcher.look().await;
        io.spawn(watcher.run());
    }
    (LogDirs { all: all.into(), moves: Arc::default() }, changed)
}

struct Watcher {
    io: Io,
    dir: Arc<LogDir>,
    woken: Receiver<()>,
    configured_reserve: Option<u64>,
    /// `None` while that is in doubt, as it is at the start.
    has_ballast: Option<bool>,
}

impl Watcher {
    fn new(io: &Io, config: &Config, path: &Path, changes: Sender<()>) -> Self {
        let (wake_watcher, woken) = io.mailbox();
        let dir = Arc::new(LogDir {
            path: path.to_owned(),
            absolute_path: std::path::absolute(path)
                .map_or(path.into(), |it| it.components().collect()),
            state: (DirState::Online as u8).into(),
            free_bytes: 0.into(),
            total_bytes: 0.into(),
            spare_bytes: 0.into(),
            step_bytes: 0.into(),
            is_look_due: false.into(),
            wake_watcher,
            changes,
        });
        let configured_reserve = config.disks.reserve_bytes;
        Self { io: io.clone(), dir, woken, configured_reserve, has_ballast: None }
    }

    async fn run(mut self) {
        while self.dir.state() != DirState::Failed {
            self.io.timeout_at(self.io.now() + INTERVAL, self.woken.recv()).await;
            self.dir.is_look_due.store(false, Relaxed);
            self.look().await;
        }
    }

    async fn look(&mut self) {
        let (io, dir) = (self.io.clone(), self.dir.clone());
        let mut probe = pin!(async {
            data_dir::probe(&io, &dir.path).await?;
            io.space(&dir.path).await
        });
        let mut silent_intervals = 0;
        let probed = loop {
            if let Some(probed) = io.timeout_at(io.now() + INTERVAL, &mut probe).await {
                break probed;
            }
            silent_intervals += 1;
            if silent_intervals == MAX_SILENT_INTERVALS {
                self.set_unreachable(&ErrorKind::TimedOut.into());
            }
        };
        match probed {
            Ok(space) => self.weigh(space).await,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                dir.fail("its files are gone; mount it again, then restart the node")
            }
            Err(error) if is_about_the_process(&error) => {}
            Err(error) => self.set_unreachable(&error),
        }
    }

    fn set_unreachable(&self, error: &io::Error) {
        if self.dir.set_state(DirState::Unreachable) {
            let path = self.dir.path.display();
            tracing::error!("the replicas in {path} are offline until it works again: {error}");
        }
    }

    async fn weigh(&mut self, space: Space) {
        let (dir, reserve) = (&self.dir, Reserve::new(self.configured_reserve, space.total_bytes));
        dir.free_bytes.store(space.free_bytes, Relaxed);
        dir.total_bytes.store(space.total_bytes, Relaxed);
        dir.step_bytes.store(reserve.step_bytes(), Relaxed);
        let held_bytes = if self.has_ballast == Some(true) { reserve.ballast_bytes() } else { 0 };
        let available_bytes = space.free_bytes.saturating_add(held_bytes);
        dir.spare_bytes.store(reserve.spare_bytes(available_bytes), Relaxed);
        let state = reserve.judge(dir.state(), available_bytes);
        if dir.set_state(state) {
            let (path, free, kept) = (dir.path.display(), space.free_bytes, reserve.bytes());
            let refused = if state == DirState::Low { "produces" } else { "produces and commits" };
            match state {
                DirState::Online => tracing::info!("{path} takes records again"),
                _ => tracing::error!(
                    "{path} has {free} bytes free, and core.disk.reserve.bytes is {kept}, so \
                     {refused} are refused; delete topics or records, or make the disk larger"
                ),
            }
        }
        let wanted = state == DirState::Online && reserve.ballast_bytes() > 0;
        if self.has_ballast != Some(wanted) {
            let changed = self.set_ballast(if wanted { reserve.ballast_bytes() } else { 0 }).await;
            self.has_ballast = changed.ok().map(|()| wanted);
            if self.has_ballast == Some(false) {
                self.dir.look_soon();
            }
        }
    }

    async fn set_ballast(&self, bytes: u64) -> io::Result<()> {
        let path = self.dir.path.join(BALLAST_FILE);
        if bytes > 0 {
            let file = self.io.open(&path, OpenMode::Create).await?;
            self.io.reserve(&file, 0, bytes).await;
            return Ok(());
        }
        match self.io.remove_file(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

/// A lack of descriptors, memory or threads says nothing of the disk.
fn is_about_the_process(error: &io::Error) -> bool {
    let codes = [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::EAGAIN];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}
