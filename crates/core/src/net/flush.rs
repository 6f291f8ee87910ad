//! Closes sending sockets without losing their last messages.
//!
//! An infinite linger is not enough. libzmq drops the end of its own write buffer if the kernel's
//! is full, and over ipc a slow receiver discards what it has not read once the sender hangs up.
//! So the connections are drained before the sockets close, and held open until drained again.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::monitor::{Event, Monitor};
use super::{Address, Ports, raw};
use crate::Watch;

/// Nothing announces that a connection has drained, so it is checked this often: quickly at
/// first, for the sake of short runs.
const FIRST_INTERVAL: Duration = Duration::from_millis(1);
const LAST_INTERVAL: Duration = Duration::from_millis(20);

pub struct Flush {
    pub started: Instant,
    next_check: Instant,
    /// Since when no live connection has had anything left to send.
    drained_since: Option<Instant>,
    closing: Vec<(Address, Monitor)>,
    held_open: Vec<OwnedFd>,
}

impl Flush {
    pub fn start(now: Instant) -> Self {
        Self {
            started: now,
            next_check: now,
            drained_since: None,
            closing: Vec::new(),
            held_open: Vec::new(),
        }
    }

    pub fn advance(&mut self, ports: &mut Ports, now: Instant) -> anyhow::Result<Poll<()>> {
        ports.advance(now, |_, _, _| {})?;
        self.next_check = now + ((now - self.started) / 4).clamp(FIRST_INTERVAL, LAST_INTERVAL);
        self.closing.retain(|(_, monitor)| {
            !std::iter::from_fn(|| monitor.next()).any(|event| matches!(event, Event::Gone))
        });

        let mut open = ports.all.iter().flat_map(|port| port.connections());
        let drained = open.all(|descriptor| raw::with_descriptor(descriptor, is_drained))
            && self.held_open.iter().all(|connection| is_drained(connection.as_fd()));
        drop(open);
        self.drained_since = drained.then(|| self.drained_since.unwrap_or(now));

        if ports.all.is_empty() {
            return Ok(if drained && self.closing.is_empty() {
                Poll::Ready(())
            } else {
                Poll::Pending
            });
        }
        // A connection can look drained in the instant before libzmq refills it.
        if self.drained_since.is_some_and(|since| now - since >= FIRST_INTERVAL) {
            self.close_sockets(ports)?;
        }
        Ok(Poll::Pending)
    }

    fn close_sockets(&mut self, ports: &mut Ports) -> zmq::Result<()> {
        for port in ports.all.drain(..) {
            let duplicate =
                |descriptor| raw::with_descriptor(descriptor, |fd| fd.try_clone_to_owned()).ok();
            self.held_open.extend(port.connections().filter_map(duplicate));
            let address = port.endpoint.address().clone();
            self.closing.extend(port.close_gently()?.map(|monitor| (address, monitor)));
        }
        Ok(())
    }

    /// An endpoint for which libzmq has held messages for `patience`, with nobody to take them.
    pub fn stranded(&self, patience: Duration, now: Instant) -> Option<&Address> {
        let (address, _) = self.closing.first()?;
        (now - self.drained_since? > patience).then_some(address)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.deadline(self.next_check);
        self.closing.iter().for_each(|(_, monitor)| monitor.watch(watch));
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        // Their sockets still send events, and would block libzmq's I/O thread without a reader.
        std::mem::forget(std::mem::take(&mut self.closing));
    }
}

fn is_drained(connection: BorrowedFd<'_>) -> bool {
    let mut hung_up = [PollFd::from_borrowed_fd(connection, PollFlags::empty())];
    raw::unsent_bytes(connection) == 0
        || rustix::event::poll(&mut hung_up, Some(&Timespec::default())) == Ok(1)
}
