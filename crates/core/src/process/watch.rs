//! The one place where the main thread sleeps.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Instant;

use crate::platform;

/// The main thread sleeps on the first descriptor, and other threads write to the second.
static WAKE_FDS: OnceLock<(OwnedFd, OwnedFd)> = OnceLock::new();

pub(crate) fn install_wake_fd() -> std::io::Result<()> {
    let ends = platform::wake_channel()?;
    WAKE_FDS.get_or_init(|| ends);
    Ok(())
}

/// Makes the main thread take another turn. Call it after handing that thread something.
pub fn wake() {
    if let Some((_, wake_fd)) = WAKE_FDS.get() {
        // This fails only if the channel is full, and then the main thread will wake anyway.
        let _ = rustix::io::write(wake_fd, &1u64.to_ne_bytes());
    }
}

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

    pub(crate) fn socket(&mut self, socket: &'a zmq::Socket, events: zmq::PollEvents) {
        self.items.push(socket.as_poll_item(events));
    }

    /// Blocks until one of the events happens or [`wake`] is called.
    pub fn sleep(mut self) -> zmq::Result<()> {
        let (wake_fd, _) = WAKE_FDS.get().expect("run_main has created the channel");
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
