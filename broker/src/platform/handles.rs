//! Open files and sockets. Each closes with its last clone, and may cross cores.

use std::{fmt, io, net::SocketAddr, sync::Arc};

use super::os;
#[cfg(any(test, feature = "sim"))]
use super::sim;

#[derive(Clone)]
enum Either<Os, #[cfg(any(test, feature = "sim"))] Sim> {
    Os(Os),
    #[cfg(any(test, feature = "sim"))]
    Sim(Sim),
}

/// Declares a handle, with conversions from and to what each backend keeps in it.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $os:ty, $sim:ty) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(
            #[cfg(any(test, feature = "sim"))] Either<Arc<$os>, Arc<$sim>>,
            #[cfg(not(any(test, feature = "sim")))] Either<Arc<$os>>,
        );

        impl Holds<$os> for $name {
            fn hold(inner: Arc<$os>) -> Self {
                Self(Either::Os(inner))
            }

            fn inner(&self) -> &Arc<$os> {
                match &self.0 {
                    Either::Os(inner) => inner,
                    #[cfg(any(test, feature = "sim"))]
                    Either::Sim(_) => panic!("a simulated {self:?} was used on a real core"),
                }
            }
        }

        #[cfg(any(test, feature = "sim"))]
        impl Holds<$sim> for $name {
            fn hold(inner: Arc<$sim>) -> Self {
                Self(Either::Sim(inner))
            }

            fn inner(&self) -> &Arc<$sim> {
                match &self.0 {
                    Either::Sim(inner) => inner,
                    Either::Os(_) => panic!("a real {self:?} was used on a simulated core"),
                }
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    };
}

pub(super) trait Holds<T> {
    fn hold(inner: Arc<T>) -> Self;
    fn inner(&self) -> &Arc<T>;
}

macro_rules! on_either {
    ($handle:expr, $inner:ident => $call:expr) => {
        match &$handle.0 {
            Either::Os($inner) => $call,
            #[cfg(any(test, feature = "sim"))]
            Either::Sim($inner) => $call,
        }
    };
}

handle! {
    /// An open file. The last close happens off the core, since it may free a large file's blocks.
    File, os::OpenFile, sim::OpenFile
}
handle! {
    /// Keeps other processes from locking the same file, until it is dropped.
    FileLock, os::HeldLock, sim::HeldLock
}
handle! {
    /// A listening TCP socket.
    Listener, os::OpenSocket, sim::OpenListener
}
handle! {
    /// A TCP connection. It takes one receive and one send at a time, and may move to another core
    /// while it has neither.
    Socket, os::OpenSocket, sim::OpenSocket
}

impl Listener {
    pub fn local_addr(&self) -> SocketAddr {
        on_either!(self, listener => listener.local_addr)
    }
}

impl Socket {
    /// Ends the connection both ways, and with it any pending receive or send on any core.
    pub fn shutdown(&self) {
        on_either!(self, socket => socket.shutdown());
    }

    pub fn peer_addr(&self) -> SocketAddr {
        on_either!(self, socket => socket.peer_addr)
    }

    pub fn local_addr(&self) -> SocketAddr {
        on_either!(self, socket => socket.local_addr)
    }

    /// `None` leaves that buffer to the kernel's own tuning.
    pub fn set_buffer_sizes(&self, send: Option<usize>, recv: Option<usize>) -> io::Result<()> {
        on_either!(self, socket => socket.set_buffer_sizes(send, recv))
    }
}
