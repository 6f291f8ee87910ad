//! The one place where the main thread sleeps.

use std::io;
use std::time::Instant;

use fanpipe_os::platform;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use crate::watched::WatchedSocket;

/// The events that will end one sleep of the main thread.
pub struct Watch<'a> {
    sockets: Vec<(&'a WatchedSocket, zmq::PollEvents)>,
    watches_stdout: bool,
    deadline: Instant,
}

impl<'a> Watch<'a> {
    /// Starts a set of events with the latest time at which to wake.
    pub fn until(deadline: Instant) -> Self {
        Self { sockets: Vec::with_capacity(8), watches_stdout: false, deadline }
    }

    /// Wakes at `deadline`, unless something happens earlier.
    pub fn deadline(&mut self, deadline: Instant) {
        self.deadline = self.deadline.min(deadline);
    }

    /// Wakes when the reader of stdout goes away.
    pub fn stdout_closing(&mut self) {
        match platform::HANG_UP_INTERVAL {
            Some(interval) => self.deadline(Instant::now() + interval),
            None => self.watches_stdout = true,
        }
    }

    pub(crate) fn socket(&mut self, socket: &'a WatchedSocket, events: zmq::PollEvents) {
        self.sockets.push((socket, events));
    }

    /// Blocks until one of the events happens or [`fanpipe_os::wake`] is called. It also returns if
    /// libzmq has other news for one of the sockets.
    pub fn sleep(self) -> io::Result<()> {
        let wake_fd = fanpipe_os::wake_descriptor();
        let (mut descriptors, mut is_ready) = (Vec::with_capacity(self.sockets.len() + 2), false);
        for (socket, wanted) in &self.sockets {
            let (events, signal) = socket.before_sleep();
            is_ready |= events.intersects(*wanted);
            descriptors.push(PollFd::from_borrowed_fd(signal, PollFlags::IN));
        }
        if self.watches_stdout {
            descriptors.push(PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::ERR));
        }
        descriptors.push(PollFd::from_borrowed_fd(wake_fd, PollFlags::IN));

        // Whole milliseconds let one turn serve the timers that are due close together.
        let left = self.deadline.saturating_duration_since(Instant::now());
        let milliseconds = if is_ready { 0 } else { left.as_micros().div_ceil(1000) as u64 };
        let limit = Timespec::try_from(std::time::Duration::from_millis(milliseconds)).ok();
        match rustix::event::poll(&mut descriptors, limit.as_ref()) {
            Err(Errno::INTR) => return Ok(()),
            result => result?,
        };
        let mut signalled = descriptors.iter().map(|descriptor| !descriptor.revents().is_empty());
        if signalled.next_back() == Some(true) {
            let _ = rustix::io::read(wake_fd, &mut [0; 1024]);
        }
        self.sockets.iter().zip(signalled).for_each(|((socket, _), was)| socket.after_sleep(was));
        Ok(())
    }
}
