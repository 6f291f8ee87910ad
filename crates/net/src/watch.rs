//! The one place where the main thread sleeps.

use std::os::fd::AsRawFd;
use std::time::Instant;

use fanpipe_os::platform;

/// The events that will end one sleep of the main thread.
pub struct Watch<'a> {
    items: Vec<zmq::PollItem<'a>>,
    deadline: Instant,
}

impl<'a> Watch<'a> {
    /// Starts a set of events with the latest time at which to wake.
    pub fn until(deadline: Instant) -> Self {
        Self { items: Vec::with_capacity(8), deadline }
    }

    /// Wakes at `deadline`, unless something happens earlier.
    pub fn deadline(&mut self, deadline: Instant) {
        self.deadline = self.deadline.min(deadline);
    }

    /// Wakes when the reader of stdout goes away.
    pub fn stdout_closing(&mut self) {
        let stdout = rustix::stdio::raw_stdout();
        match platform::HANG_UP_INTERVAL {
            Some(interval) => self.deadline(Instant::now() + interval),
            None => self.items.push(zmq::PollItem::from_fd(stdout, zmq::POLLERR)),
        }
    }

    pub fn socket(&mut self, socket: &'a zmq::Socket, events: zmq::PollEvents) {
        self.items.push(socket.as_poll_item(events));
    }

    /// Blocks until one of the events happens or [`fanpipe_os::wake`] is called.
    pub fn sleep(mut self) -> zmq::Result<()> {
        let wake_fd = fanpipe_os::wake_descriptor();
        self.items.push(zmq::PollItem::from_fd(wake_fd.as_raw_fd(), zmq::POLLIN));
        let left = self.deadline.saturating_duration_since(Instant::now());
        match zmq::poll(&mut self.items, left.as_micros().div_ceil(1000) as i64) {
            Ok(_) | Err(zmq::Error::EINTR) => {}
            Err(error) => return Err(error),
        }
        if self.items.last().is_some_and(zmq::PollItem::is_readable) {
            let _ = rustix::io::read(wake_fd, &mut [0; 1024]);
        }
        Ok(())
    }
}
