//! A ZeroMQ socket that remembers whether anything can have happened to it.
//!
//! Asking libzmq about a socket takes a system call even if nothing is new, and most of a tool's
//! sockets are idle in most turns. But once libzmq has been asked, it signals a descriptor at the
//! next change, provided that the socket is not used in between.

use std::cell::Cell;
use std::os::fd::{BorrowedFd, RawFd};

use zmq::PollEvents;

pub struct WatchedSocket {
    socket: zmq::Socket,
    signal: RawFd,
    /// What libzmq last said, unless the socket has been used or signalled since.
    events: Cell<Option<PollEvents>>,
    /// Whether the last sleep has shown that `events` still held at its end.
    is_confirmed: Cell<bool>,
}

impl WatchedSocket {
    pub fn new(socket: zmq::Socket) -> zmq::Result<Self> {
        let signal = socket.get_fd()?;
        Ok(Self { socket, signal, events: Cell::new(None), is_confirmed: Cell::new(false) })
    }

    #[inline]
    pub fn get(&self) -> &zmq::Socket {
        self.events.set(None);
        &self.socket
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut zmq::Socket {
        self.events.set(None);
        &mut self.socket
    }

    /// Asks libzmq whether the socket can receive and send.
    pub fn events(&self) -> PollEvents {
        self.events.set(self.socket.get_events().ok());
        self.is_confirmed.set(false);
        self.events.get().unwrap_or(PollEvents::empty())
    }

    /// Whether it is known to have had no message when the last sleep ended. Only the first call
    /// after a sleep can say so.
    pub fn take_idle(&self) -> bool {
        self.is_confirmed.take() && self.events.get().is_some_and(|it| !it.contains(zmq::POLLIN))
    }

    /// Its events, which hold until the returned descriptor is readable.
    pub(crate) fn before_sleep(&self) -> (PollEvents, BorrowedFd<'_>) {
        let events = self.events.get().unwrap_or_else(|| self.events());
        // SAFETY: libzmq keeps the descriptor open for as long as the socket.
        (events, unsafe { BorrowedFd::borrow_raw(self.signal) })
    }

    pub(crate) fn after_sleep(&self, was_signalled: bool) {
        self.events.set(self.events.get().filter(|_| !was_signalled));
        self.is_confirmed.set(true);
    }
}
