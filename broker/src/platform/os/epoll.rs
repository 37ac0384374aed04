//! Edge-triggered socket readiness, for hosts without io_uring.

use std::{
    cell::{Cell, RefCell, RefMut},
    future::poll_fn,
    io::{self, ErrorKind, IoSlice},
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    task::{Poll, Waker},
    time::Duration,
};

use bytes::BytesMut;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use smallvec::SmallVec;

use super::{Interest, OpenSocket, checked, gather::Gather};
use crate::platform::sync::remember;

const BELL: u64 = u64::MAX;
const EVENTS_PER_VISIT: usize = 512;

pub(super) struct Epoll {
    fd: OwnedFd,
    /// Indexed by descriptor. The kernel forgets a closed one; its entry is replaced on reuse.
    watches: RefCell<Vec<Watch>>,
    events: RefCell<Vec<libc::epoll_event>>,
    has_fine_timeouts: Cell<bool>,
}

#[derive(Default)]
struct Watch {
    socket: Weak<OpenSocket>,
    /// Indexed by `Interest`.
    directions: [Direction; 2],
    /// The end of the stream raises no further edge, so a short read no longer means "drained".
    peer_closed: bool,
}

#[derive(Default)]
struct Direction {
    blocked: bool,
    waker: Option<Waker>,
}

impl Epoll {
    pub fn new(bell: BorrowedFd<'_>) -> io::Result<Self> {
        let fd = epoll::create(CreateFlags::CLOEXEC)?;
        // Each write to an eventfd is a new edge, so the bell is never read.
        epoll::add(&fd, bell, EventData::new_u64(BELL), EventFlags::IN | EventFlags::ET)?;
        Ok(Self {
            fd,
            watches: RefCell::default(),
            events: RefCell::new(vec![libc::epoll_event { events: 0, u64: 0 }; EVENTS_PER_VISIT]),
            has_fine_timeouts: Cell::new(true),
        })
    }

    /// Waits up to `patience` (`None` is forever) for an event, and wakes tasks.
    pub fn visit(&self, patience: Option<Duration>) {
        let mut events = self.events.borrow_mut();
        let count = match self.wait(&mut events, patience) {
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::Interrupted => 0,
            Err(error) => panic!("epoll_wait failed: {error}"),
        };
        let mut watches = self.watches.borrow_mut();
        for event in &events[..count] {
            if let Some(watch) = watches.get_mut(event.u64 as usize) {
                self.deliver(watch, event.events as i32);
            }
        }
    }

    fn wait(
        &self,
        events: &mut [libc::epoll_event],
        patience: Option<Duration>,
    ) -> io::Result<usize> {
        let (fd, start, len) = (self.fd.as_raw_fd(), events.as_mut_ptr(), events.len() as i32);
        if let Some(patience) = patience.filter(|patience| !patience.is_zero())
            && self.has_fine_timeouts.get()
        {
            let timeout = [patience.as_secs() as i64, i64::from(patience.subsec_nanos())];
            // SAFETY: `events` has room for `len` entries, `timeout` has the layout of the
            // kernel's timespec, and the signal mask is null.
            let waited = checked(unsafe {
                libc::syscall(libc::SYS_epoll_pwait2, fd, start, len, &timeout, 0usize, 0usize)
            } as isize);
            match waited.as_ref().map_err(io::Error::raw_os_error) {
                Err(Some(libc::ENOSYS | libc::EPERM)) => self.has_fine_timeouts.set(false),
                _ => return waited,
            }
        }
        let timeout_ms = patience.map_or(-1, |patience| {
            i32::try_from(patience.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
        });
        // SAFETY: `events` has room for `len` entries.
        checked(unsafe { libc::epoll_wait(fd, start, len, timeout_ms) } as isize)
    }

    fn deliver(&self, watch: &mut Watch, events: i32) {
        let failed = libc::EPOLLERR | libc::EPOLLHUP;
        watch.peer_closed |= events & (failed | libc::EPOLLRDHUP) != 0;
        let awaited = watch.directions.iter().any(|direction| direction.waker.is_some());
        for (direction, mask) in watch.directions.iter_mut().zip([libc::EPOLLIN, libc::EPOLLOUT]) {
            if events & (mask | failed) != 0 {
                direction.blocked = false;
                direction.waker.take().into_iter().for_each(Waker::wake);
            }
        }
        // A socket that has moved to another core must stop waking this one.
        if !awaited
            && let Some(socket) = watch.socket.upgrade()
            && socket.last_epoll.load(Relaxed) != self.fd.as_raw_fd()
            && epoll::delete(&self.fd, &socket.fd).is_ok()
        {
            *watch = Watch::default();
        }
    }

    fn watch(&self, socket: &Arc<OpenSocket>) -> io::Result<RefMut<'_, Watch>> {
        let index = socket.fd.as_raw_fd() as usize;
        let mut watches = self.watches.borrow_mut();
        if watches.len() <= index {
            watches.resize_with(index + 1, Watch::default);
        }
        if watches[index].socket.as_ptr() != Arc::as_ptr(socket) {
            let flags = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
            epoll::add(&self.fd, &socket.fd, EventData::new_u64(index as u64), flags)?;
            watches[index] = Watch { socket: Arc::downgrade(socket), ..Watch::default() };
        }
        socket.last_epoll.store(self.fd.as_raw_fd(), Relaxed);
        Ok(RefMut::map(watches, |watches| &mut watches[index]))
    }

    pub fn forget_sockets(&self) {
        self.watches.take();
    }

    async fn until_unblocked(
        &self,
        socket: &Arc<OpenSocket>,
        interest: Interest,
    ) -> io::Result<()> {
        poll_fn(|cx| {
            let direction = &mut self.watch(socket)?.directions[interest as usize];
            if !direction.blocked {
                return Poll::Ready(Ok(()));
            }
            remember(&mut direction.waker, cx.waker());
            Poll::Pending
        })
        .await
    }

    /// Waits for the next edge, so it must directly follow an attempt that would have blocked.
    pub async fn until_ready(
        &self,
        socket: &Arc<OpenSocket>,
        interest: Interest,
    ) -> io::Result<()> {
        self.watch(socket)?.directions[interest as usize].blocked = true;
        self.until_unblocked(socket, interest).await
    }

    pub async fn recv(&self, socket: &Arc<OpenSocket>, buffer: &mut BytesMut) -> io::Result<usize> {
        self.until_unblocked(socket, Interest::Read).await?;
        loop {
            match socket.fd.recv(buffer.spare_capacity_mut()) {
                Ok(count) => {
                    // SAFETY: the kernel filled that many bytes of the spare capacity.
                    unsafe { buffer.set_len(buffer.len() + count) };
                    let mut watch = self.watch(socket)?;
                    let drained = count > 0 && buffer.len() < buffer.capacity();
                    watch.directions[Interest::Read as usize].blocked =
                        drained && !watch.peer_closed;
                    return Ok(count);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.until_ready(socket, Interest::Read).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn send(
        &self,
        socket: &Arc<OpenSocket>,
        mut gather: Gather,
        more: bool,
    ) -> io::Result<Gather> {
        while !gather.is_done() {
            let flags = gather.send_flags(more);
            let sent = match gather.bite() {
                [piece] => socket.fd.send_with_flags(piece, flags),
                pieces => {
                    let slices: SmallVec<[_; 32]> =
                        pieces.iter().map(|piece| IoSlice::new(piece)).collect();
                    socket.fd.send_vectored_with_flags(&slices, flags)
                }
            };
            match sent {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.until_ready(socket, Interest::Write).await?;
                }
                sent => gather.advance(sent?)?,
            }
        }
        Ok(gather)
    }
}
