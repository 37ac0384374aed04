//! Messages between cores. A sender never touches a waker: it posts a token to the receiving
//! core's inbox, and that core wakes its own task.

use std::{
    future::poll_fn,
    os::fd::OwnedFd,
    pin::Pin,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst, fence},
    },
    task::{Context, Poll, Waker},
};

use crossbeam_queue::SegQueue;

use super::scheduler::Scheduler;
use slot::Slot;

/// The only part of a core that other threads touch.
pub(super) struct Inbox {
    tokens: SegQueue<usize>,
    sleeping: AtomicBool,
    bell: Option<OwnedFd>,
}

impl Inbox {
    pub fn new(bell: Option<OwnedFd>) -> Self {
        Self { tokens: SegQueue::new(), sleeping: AtomicBool::new(false), bell }
    }

    fn post(&self, token: usize) {
        self.tokens.push(token);
        // Pairs with `try_sleep`: either the core sees the token, or this sees the core asleep.
        fence(SeqCst);
        if self.sleeping.load(SeqCst)
            && self.sleeping.swap(false, SeqCst)
            && let Some(bell) = &self.bell
        {
            rustix::io::write(bell, &1u64.to_ne_bytes()).expect("a core's eventfd takes a write");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    pub fn take(&self) -> Option<usize> {
        if self.is_empty() { None } else { self.tokens.pop() }
    }

    /// Asks senders to ring the bell from now on. False if a token has already come.
    pub fn try_sleep(&self) -> bool {
        self.sleeping.store(true, SeqCst);
        self.is_empty()
    }

    pub fn mark_awake(&self) {
        self.sleeping.store(false, std::sync::atomic::Ordering::Release);
    }
}

/// The receiving core's side of a token.
struct Parking {
    scheduler: Rc<Scheduler>,
    token: usize,
}

impl Parking {
    fn new(scheduler: &Rc<Scheduler>) -> Self {
        let token = scheduler.parked.borrow_mut().insert(None);
        Self { scheduler: scheduler.clone(), token }
    }

    fn park(&self, waker: &Waker) {
        super::sync::remember(&mut self.scheduler.parked.borrow_mut()[self.token], waker);
    }
}

impl Drop for Parking {
    fn drop(&mut self) {
        self.scheduler.parked.borrow_mut().remove(self.token);
    }
}

struct Channel<T> {
    messages: SegQueue<T>,
    receiver_waits: AtomicBool,
    receiver_gone: AtomicBool,
    inbox: Arc<Inbox>,
    token: usize,
}

impl<T> Channel<T> {
    /// Drops what nobody will read, so that any `ReplyTo` inside tells its caller.
    fn discard_messages(&self) {
        while self.messages.pop().is_some() {}
    }
}

/// Sends to one core from any. It has no limit of its own: callers take a credit first.
pub struct Sender<T>(Arc<Channel<T>>);

pub struct Receiver<T> {
    channel: Arc<Channel<T>>,
    parking: Parking,
}

pub(super) fn mailbox<T>(scheduler: &Rc<Scheduler>) -> (Sender<T>, Receiver<T>) {
    let parking = Parking::new(scheduler);
    let channel = Arc::new(Channel {
        messages: SegQueue::new(),
        receiver_waits: AtomicBool::new(false),
        receiver_gone: AtomicBool::new(false),
        inbox: scheduler.inbox.clone(),
        token: parking.token,
    });
    (Sender(channel.clone()), Receiver { channel, parking })
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Sender<T> {
    /// How many messages wait for the receiver.
    pub fn queued(&self) -> usize {
        self.0.messages.len()
    }

    /// Drops `message` if the receiver is gone.
    pub fn send(&self, message: T) {
        let channel = &*self.0;
        channel.messages.push(message);
        // Pairs with the receiver, which sets a flag and then looks at the queue again.
        fence(SeqCst);
        if channel.receiver_gone.load(SeqCst) {
            channel.discard_messages();
        } else if channel.receiver_waits.load(SeqCst) && channel.receiver_waits.swap(false, SeqCst)
        {
            channel.inbox.post(channel.token);
        }
    }
}

impl<T> Receiver<T> {
    /// The oldest message. Dropping the future loses none.
    pub async fn recv(&mut self) -> T {
        poll_fn(|cx| {
            let message = self.try_recv().or_else(|| {
                self.parking.park(cx.waker());
                self.channel.receiver_waits.store(true, SeqCst);
                self.try_recv()
            });
            message.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub fn try_recv(&mut self) -> Option<T> {
        let messages = &self.channel.messages;
        if messages.is_empty() { None } else { messages.pop() }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.channel.receiver_gone.store(true, SeqCst);
        self.channel.discard_messages();
    }
}

/// Answers one question from any thread.
pub struct ReplyTo<T> {
    writer: slot::Writer<T>,
    /// Declared after `writer`, so that the answer is published before the asker is woken.
    _wake: PostOnDrop,
}

struct PostOnDrop(Arc<Inbox>, usize);

impl Drop for PostOnDrop {
    fn drop(&mut self) {
        self.0.post(self.1);
    }
}

impl<T> ReplyTo<T> {
    pub fn send(mut self, answer: T) {
        self.writer.set(answer);
    }
}

/// The answer, or `None` if its `ReplyTo` was dropped.
#[must_use = "a reply does nothing until it is awaited"]
pub struct Reply<T> {
    slot: Slot<T>,
    parking: Parking,
}

pub(super) fn reply<T>(scheduler: &Rc<Scheduler>) -> (ReplyTo<T>, Reply<T>) {
    let parking = Parking::new(scheduler);
    let (writer, slot) = slot::new();
    let wake = PostOnDrop(scheduler.inbox.clone(), parking.token);
    (ReplyTo { writer, _wake: wake }, Reply { slot, parking })
}

impl<T> Future for Reply<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let answer = self.slot.take();
        if answer.is_pending() {
            // The token is read on this thread, so it cannot slip in before the waker is stored.
            self.parking.park(cx.waker());
        }
        answer
    }
}

/// One value handed from one writer to one reader, without a lock.
#[allow(unsafe_code)]
mod slot {
    use std::{
        cell::UnsafeCell,
        sync::{
            Arc,
            atomic::{AtomicBool, Ordering},
        },
        task::Poll,
    };

    struct Shared<T> {
        value: UnsafeCell<Option<T>>,
        published: AtomicBool,
    }

    // SAFETY: `value` belongs to the one writer until `published` is set, and then to the one reader.
    unsafe impl<T: Send> Sync for Shared<T> {}

    /// Publishes when it is dropped.
    pub struct Writer<T>(Arc<Shared<T>>);
    pub struct Slot<T>(Arc<Shared<T>>);

    pub fn new<T>() -> (Writer<T>, Slot<T>) {
        let shared = Arc::new(Shared { value: UnsafeCell::new(None), published: false.into() });
        (Writer(shared.clone()), Slot(shared))
    }

    impl<T> Writer<T> {
        pub fn set(&mut self, value: T) {
            // SAFETY: this writer is alive, so nothing is published and the reader keeps out.
            unsafe { *self.0.value.get() = Some(value) };
        }
    }

    impl<T> Drop for Writer<T> {
        fn drop(&mut self) {
            self.0.published.store(true, Ordering::Release);
        }
    }

    impl<T> Slot<T> {
        pub fn take(&mut self) -> Poll<Option<T>> {
            if !self.0.published.load(Ordering::Acquire) {
                return Poll::Pending;
            }
            // SAFETY: the writer is gone, its writes are acquired, and there is no other reader.
            Poll::Ready(unsafe { (*self.0.value.get()).take() })
        }
    }
}
