//! Gets lines to a file, pipe or terminal without letting it hold up a core.
//!
//! A regular file is written on the spot, so that its lines survive `kill -9`. Anything else, and a
//! file that has once been slow, is written by a thread from a queue that drops lines when full.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "the log starts before the platform, and the simulator has a log of its own"
)]

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    mem,
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::Path,
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use crate::metrics::events::LOG_LINES_DROPPED;

const MAX_QUEUED_BYTES: usize = 1 << 20;
const SLOW_WRITE: Duration = Duration::from_secs(1);
const LONGEST_FLUSH: Duration = Duration::from_secs(2);
const RETRY_WHEN_FULL: Duration = Duration::from_millis(10);
/// A pipe keeps a write of this size apart from those of other processes.
const PIPE_ATOM: usize = 4096;

/// `None` if there is nothing to write to.
pub(super) struct Sink(Option<Arc<Shared>>);

struct Shared {
    file: File,
    writes_on_the_spot: AtomicBool,
    queue: Mutex<Queue>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: String,
    is_writing: bool,
    /// Since the last line that was queued.
    dropped: u64,
}

impl Sink {
    pub fn stderr() -> Self {
        let file = io::stderr().as_fd().try_clone_to_owned().map(File::from);
        file.and_then(Self::new).unwrap_or(Self(None))
    }

    pub fn append_to(path: &Path) -> io::Result<Self> {
        Self::new(OpenOptions::new().append(true).create(true).mode(0o640).open(path)?)
    }

    fn new(file: File) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            writes_on_the_spot: AtomicBool::new(file.metadata()?.is_file()),
            file,
            queue: Mutex::default(),
            filled: Condvar::new(),
            drained: Condvar::new(),
        });
        let writer = shared.clone();
        thread::Builder::new().name("log".to_owned()).spawn(move || writer.drain_forever())?;
        Ok(Self(Some(shared)))
    }

    /// `notice` makes the line that says how many were dropped before this one.
    pub fn write(&self, line: &str, notice: impl FnOnce(u64) -> String) {
        let Some(shared) = &self.0 else { return };
        if shared.writes_on_the_spot.load(Relaxed) {
            let began = Instant::now();
            shared.write_out(line);
            if began.elapsed() > SLOW_WRITE {
                shared.writes_on_the_spot.store(false, Relaxed);
            }
            return;
        }
        let mut queue = shared.queue.lock().unwrap();
        if queue.lines.len() >= MAX_QUEUED_BYTES {
            queue.dropped += 1;
            return LOG_LINES_DROPPED.add(1);
        }
        if let dropped @ 1.. = mem::take(&mut queue.dropped) {
            queue.lines += &notice(dropped);
        }
        queue.lines += line;
        drop(queue);
        shared.filled.notify_one();
    }

    pub fn flush(&self) {
        let Some(shared) = &self.0 else { return };
        let Ok(queue) = shared.queue.lock() else { return };
        let has_work = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
        drop(shared.drained.wait_timeout_while(queue, LONGEST_FLUSH, has_work));
    }
}

impl Shared {
    fn drain_forever(&self) {
        loop {
            let mut queue = self.queue.lock().unwrap();
            queue.is_writing = false;
            self.drained.notify_all();
            queue = self.filled.wait_while(queue, |queue| queue.lines.is_empty()).unwrap();
            queue.is_writing = true;
            let lines = mem::take(&mut queue.lines);
            drop(queue);
            let mut rest = lines.as_str();
            while !rest.is_empty() {
                let head = &rest.as_bytes()[..rest.len().min(PIPE_ATOM)];
                let end = head.iter().rposition(|byte| *byte == b'\n').or_else(|| rest.find('\n'));
                let (whole_lines, later) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
                self.write_out(whole_lines);
                rest = later;
            }
        }
    }

    fn write_out(&self, lines: &str) {
        let mut rest = lines.as_bytes();
        while !rest.is_empty() {
            match (&self.file).write(rest).map_err(|error| error.kind()) {
                Ok(written @ 1..) => rest = &rest[written..],
                Err(io::ErrorKind::Interrupted) => {}
                // Whoever shares the pipe may have made it non-blocking.
                Err(io::ErrorKind::WouldBlock) => thread::sleep(RETRY_WHEN_FULL),
                _ => return LOG_LINES_DROPPED.add(lines.lines().count() as u64),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        os::fd::OwnedFd,
    };

    use super::*;

    #[test]
    fn an_unread_pipe_blocks_no_writer_and_later_hears_how_many_lines_it_missed() {
        const LINES: u64 = 4000;
        let (reader, writer) = io::pipe().unwrap();
        let sink = Sink::new(OwnedFd::from(writer).into()).unwrap();
        let write = |line: &str| sink.write(line, |dropped| format!("dropped {dropped}\n"));

        (0..LINES).for_each(|_| write(&format!("{}\n", "x".repeat(999))));

        let (mut kept, mut dropped, mut lines) = (0, 0, BufReader::new(reader).lines());
        let mut has_room = false;
        while kept + dropped < LINES {
            if !has_room && sink.0.as_ref().unwrap().queue.lock().unwrap().lines.is_empty() {
                has_room = true;
                write("the end\n");
            }
            match lines.next().unwrap().unwrap().strip_prefix("dropped ") {
                Some(count) => dropped += count.parse::<u64>().unwrap(),
                None => kept += 1,
            }
        }
        assert!(dropped > 0 && kept + dropped == LINES, "{kept} kept, {dropped} dropped");
    }

    #[test]
    fn a_file_has_the_line_when_the_call_returns_and_keeps_what_it_had() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "old\n").unwrap();

        Sink::append_to(file.path()).unwrap().write("new\n", |_| unreachable!());

        assert_eq!(std::fs::read_to_string(&file).unwrap(), "old\nnew\n");
    }
}
