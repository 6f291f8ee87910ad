//! Closes sending sockets without losing their last messages.
//!
//! An infinite linger is not enough. libzmq drops the end of its own write buffer if the kernel's
//! is full, and over ipc a slow receiver discards what it has not read once the sender hangs up.
//! So the connections are drained before the sockets close, and held open until drained again.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_os::platform::{has_hung_up, unsent_bytes};

use crate::address::Address;
use crate::monitor::{Event, Monitor};
use crate::monitored::Connection;
use crate::ports::Ports;
use crate::raw;
use crate::watch::Watch;

/// No event says that a connection has drained, so it is polled. The interval starts short, so that
/// short runs end quickly, and then grows.
const FIRST_INTERVAL: Duration = Duration::from_millis(1);
const LAST_INTERVAL: Duration = Duration::from_millis(20);

/// The state of closing one set of sending sockets.
pub struct Flush {
    started: Instant,
    /// What the connections had yet to send at the last check, and when that last changed.
    unsent: (usize, Instant),
    next_check: Instant,
    /// Since when no live connection has had anything left to send.
    drained_since: Option<Instant>,
    closing: Vec<Closing>,
    /// Duplicates of the connections' descriptors.
    held_open: HashMap<Connection, OwnedFd>,
    was_cut_off: bool,
}

/// A closed socket whose last messages libzmq may still be sending.
struct Closing {
    address: Address,
    monitor: Monitor,
    /// The descriptors of its connections.
    connections: Vec<RawFd>,
}

impl Flush {
    pub fn start(now: Instant) -> Self {
        Self {
            started: now,
            unsent: (0, now),
            next_check: now,
            drained_since: None,
            closing: Vec::new(),
            held_open: HashMap::new(),
            was_cut_off: false,
        }
    }

    pub fn advance(&mut self, ports: &mut Ports, now: Instant) -> anyhow::Result<Poll<()>> {
        ports.advance(now, |_, _, _| {})?;
        self.next_check = now + ((now - self.started) / 4).clamp(FIRST_INTERVAL, LAST_INTERVAL);
        self.follow_connections(ports);

        let unsent = self.held_open.values().map(|fd| unsent_bytes(fd.as_fd())).sum();
        if unsent != self.unsent.0 {
            self.unsent = (unsent, now);
        }
        let drained = unsent == 0;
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

    /// Holds every connection open, including those of receivers that come back during the flush.
    fn follow_connections(&mut self, ports: &Ports) {
        let mut open: Vec<_> = (ports.all.iter())
            .flat_map(|port| port.connections().filter_map(|fd| port.connection(fd)))
            .collect();
        self.closing.retain_mut(|Closing { monitor, connections, .. }| {
            while let Some(event) = monitor.next() {
                match event {
                    Event::Opened(descriptor) => {
                        connections.push(descriptor);
                        open.push(Connection::new(descriptor));
                    }
                    Event::Closed(closed) => {
                        connections.retain(|&descriptor| descriptor != closed);
                        open.retain(|open| open.descriptor != closed);
                    }
                    Event::Gone => return false,
                    _ => {}
                }
            }
            true
        });
        for connection in open {
            if !self.held_open.contains_key(&connection)
                && let Ok(copy) =
                    raw::with_descriptor(connection.descriptor, |fd| fd.try_clone_to_owned())
            {
                self.held_open.insert(connection, copy);
            }
        }
        // A receiver that keeps reconnecting must not use up the descriptors.
        self.held_open.retain(|_, fd| {
            let has_ended = has_hung_up(fd.as_fd());
            self.was_cut_off |= has_ended && unsent_bytes(fd.as_fd()) > 0;
            !has_ended
        });
    }

    fn close_sockets(&mut self, ports: &mut Ports) -> zmq::Result<()> {
        for port in ports.all.drain(..) {
            let address = port.endpoint.address().clone();
            let connections = port.connections().collect();
            self.closing.extend(port.close_gently()?.map(|monitor| Closing {
                address,
                monitor,
                connections,
            }));
        }
        Ok(())
    }

    /// How long no receiver has taken anything.
    pub fn stalled_for(&self, now: Instant) -> Duration {
        now - self.unsent.1
    }

    /// Whether a receiver has gone before the kernel could send it everything.
    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off
    }

    /// An endpoint whose receiver has gone, and for which libzmq has held messages for `timeout`.
    pub fn stranded(&self, timeout: Duration, now: Instant) -> Option<&Address> {
        // A connection can be idle for long while libzmq encrypts a large message for it.
        let Closing { address, .. } = self.closing.iter().find(|it| it.connections.is_empty())?;
        (now - self.drained_since? > timeout).then_some(address)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.deadline(self.next_check);
        self.closing.iter().for_each(|closing| closing.monitor.watch(watch));
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        // Their sockets still send events, and would block libzmq's I/O thread without a reader.
        std::mem::forget(std::mem::take(&mut self.closing));
    }
}
