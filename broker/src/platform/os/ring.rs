//! A core's one io_uring: submission, completion, and the sleep itself.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    io,
    os::fd::{AsRawFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use io_uring::{
    EnterFlags, IoUring, cqueue, opcode, squeue,
    types::{Fd, SubmitArgs, Timespec},
};
use slab::Slab;

use super::{MAX_WORKERS, ring_ops::Vectors};
use crate::platform::sync::remember;

/// The kernel keeps completions beyond these in a list, so none is lost.
const COMPLETIONS_PER_ENTRY: u32 = 4;
const BELL: u64 = u64::MAX;
const CANCELLATION: u64 = u64::MAX - 1;

pub(super) struct Ring {
    ring: RefCell<IoUring>,
    slots: RefCell<Slab<Slot>>,
    /// Tells apart the operations that use one slot in turn, so a late cancel cannot hit the next.
    serial: Cell<u32>,
    bell: OwnedFd,
    bell_is_watched: Cell<bool>,
    #[allow(clippy::vec_box, reason = "the kernel holds their addresses while they are out")]
    pub spare_vectors: RefCell<Vec<Box<Vectors>>>,
}

enum Slot {
    Running(Option<Waker>),
    Done(Completion),
    /// Its future was dropped, but the kernel may still use what this holds.
    Abandoned {
        _held: Box<dyn Any>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Completion {
    result: i32,
    pub flags: u32,
}

impl Completion {
    pub fn count(self) -> io::Result<usize> {
        usize::try_from(self.result).map_err(|_| io::Error::from_raw_os_error(-self.result))
    }
}

/// What dropping an unfinished operation does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnDrop {
    /// For waits on a peer, which might never end.
    Cancel,
    LetFinish,
}

impl Ring {
    pub fn new(bell: OwnedFd, entries: u32, cpus: &[usize]) -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(entries * COMPLETIONS_PER_ENTRY)
            .build(entries)?;
        ring.submitter().register_iowq_max_workers(&mut [MAX_WORKERS as u32, 0])?;
        // SAFETY: all zeroes is the empty set.
        let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
        for &cpu in cpus.iter().filter(|&&cpu| cpu < libc::CPU_SETSIZE as usize) {
            // SAFETY: the CPU's number is within the set.
            unsafe { libc::CPU_SET(cpu, &mut set) };
        }
        ring.submitter().register_iowq_aff(&set)?;
        Ok(Self {
            ring: RefCell::new(ring),
            slots: RefCell::default(),
            serial: Cell::new(0),
            bell,
            bell_is_watched: Cell::new(false),
            spare_vectors: RefCell::default(),
        })
    }

    /// Queues `entry` for the next visit. The future gives `held` back with the completion.
    ///
    /// # Safety
    /// `held` must own the descriptor and all memory that `entry` names, and that memory must
    /// stay where it is when `held` moves.
    pub unsafe fn start<H: 'static>(
        &self,
        entry: squeue::Entry,
        held: H,
        on_drop: OnDrop,
    ) -> Operation<'_, H> {
        let key = self.slots.borrow_mut().insert(Slot::Running(None));
        let serial = self.serial.replace(self.serial.get().wrapping_add(1));
        let id = u64::from(serial) << 32 | key as u64;
        // SAFETY: the operation, or its slot if it is dropped, keeps `held` until the completion.
        unsafe { self.push(&entry.user_data(id)) };
        Operation { ring: self, id, held: Some(held), on_drop }
    }

    /// # Safety
    /// What `entry` names must stay valid until its completion.
    unsafe fn push(&self, entry: &squeue::Entry) {
        // SAFETY: passed on to the caller.
        while unsafe { self.ring.borrow_mut().submission().push(entry) }.is_err() {
            self.enter(Some(Duration::ZERO));
            self.reap();
        }
    }

    /// Submits, waits up to `patience` (`None` is forever) for a completion, and wakes tasks.
    pub fn visit(&self, patience: Option<Duration>) {
        if !self.bell_is_watched.replace(true) {
            // Each write to an eventfd fires a multishot poll anew, so the bell is never read.
            let watch = opcode::PollAdd::new(Fd(self.bell.as_raw_fd()), libc::POLLIN as u32);
            // SAFETY: a poll names no memory, and the ring owns the descriptor.
            unsafe { self.push(&watch.multi(true).build().user_data(BELL)) };
            // The push may have reaped, and so woken tasks: this visit must not sleep.
            self.enter(Some(Duration::ZERO));
        } else {
            self.enter(patience);
        }
        self.reap();
    }

    fn enter(&self, patience: Option<Duration>) {
        let mut ring = self.ring.borrow_mut();
        let queued = ring.submission().len() as u32;
        let submitter = ring.submitter();
        let get_events = EnterFlags::GETEVENTS.bits();
        let entered = match patience {
            Some(patience) if !patience.is_zero() => {
                let timeout = Timespec::from(patience);
                let args = SubmitArgs::new().timespec(&timeout);
                let flags = get_events | EnterFlags::EXT_ARG.bits();
                // SAFETY: EXT_ARG says that the argument is a `SubmitArgs`, which outlives the call.
                unsafe { submitter.enter(queued, 1, flags, Some(&args)) }
            }
            // SAFETY: there is no argument, and `push` vouched for the queued entries.
            _ => unsafe {
                submitter.enter::<libc::sigset_t>(
                    queued,
                    patience.is_none().into(),
                    get_events,
                    None,
                )
            },
        };
        if let Err(error) = entered {
            let passing = [libc::ETIME, libc::EINTR, libc::EAGAIN, libc::EBUSY];
            let is_passing = error.raw_os_error().is_some_and(|code| passing.contains(&code));
            assert!(is_passing, "io_uring_enter failed: {error}");
        }
    }

    fn reap(&self) {
        let mut ring = self.ring.borrow_mut();
        let mut slots = self.slots.borrow_mut();
        for entry in ring.completion() {
            match entry.user_data() {
                BELL => self.bell_is_watched.set(cqueue::more(entry.flags())),
                CANCELLATION => {}
                id => {
                    let done = Completion { result: entry.result(), flags: entry.flags() };
                    match std::mem::replace(&mut slots[key_of(id)], Slot::Done(done)) {
                        Slot::Running(Some(waker)) => waker.wake(),
                        Slot::Running(None) => {}
                        Slot::Abandoned { .. } => drop(slots.remove(key_of(id))),
                        Slot::Done(_) => unreachable!("an operation completed twice"),
                    }
                }
            }
        }
    }

    /// Blocks until the kernel has let go of every dropped operation's buffers.
    pub fn wait_for_abandoned(&self) {
        while self.slots.borrow().iter().any(|(_, slot)| matches!(slot, Slot::Abandoned { .. })) {
            self.visit(None);
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.wait_for_abandoned();
    }
}

fn key_of(id: u64) -> usize {
    id as u32 as usize
}

pub(super) struct Operation<'a, H: 'static> {
    ring: &'a Ring,
    id: u64,
    held: Option<H>,
    on_drop: OnDrop,
}

impl<H: Unpin> Future for Operation<'_, H> {
    type Output = (Completion, H);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        assert!(self.held.is_some(), "an operation was polled after its end");
        let mut slots = self.ring.slots.borrow_mut();
        match &mut slots[key_of(self.id)] {
            Slot::Running(waker) => {
                remember(waker, cx.waker());
                Poll::Pending
            }
            &mut Slot::Done(completion) => {
                slots.remove(key_of(self.id));
                Poll::Ready((completion, self.held.take().expect("checked above")))
            }
            Slot::Abandoned { .. } => unreachable!("a dropped operation was polled"),
        }
    }
}

impl<H> Drop for Operation<'_, H> {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        let mut slots = self.ring.slots.borrow_mut();
        if let Slot::Done(_) = slots[key_of(self.id)] {
            slots.remove(key_of(self.id));
            return;
        }
        slots[key_of(self.id)] = Slot::Abandoned { _held: Box::new(held) };
        drop(slots);
        if self.on_drop == OnDrop::Cancel {
            let cancel = opcode::AsyncCancel::new(self.id).build().user_data(CANCELLATION);
            // SAFETY: a cancellation names no memory and no descriptor.
            unsafe { self.ring.push(&cancel) };
        }
    }
}
