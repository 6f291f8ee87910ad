//! How a socket is set up.

use crate::address::{Address, Endpoint};
use crate::context::CONTEXT;
use crate::listener::RELIABLE_MARK;
use crate::raw;
use crate::security::credentials;

/// libzmq cuts a connection that carries a frame over its limit, and loses all that is in transit.
/// So that limit never goes below what tools send by default, and we check sizes ourselves.
const LEAST_FRAME_LIMIT: u64 = 64 << 20;

/// A packet of reliable mode may hold this much beside its largest job or output.
const PACKET_OVERHEAD: u64 = 1 << 20;

/// CURVE adds a header and a checksum to each frame, and libzmq counts them towards its limit.
const CURVE_OVERHEAD: u64 = 33;

/// Credit already limits what a session queues. This limit matters only for a peer that never
/// reads.
const MOST_UNSENT_PACKETS: i32 = 100_000;

/// This lets a large number of peers connect at the same moment.
pub(crate) const ACCEPT_BACKLOG: i32 = 1024;

/// A connection attempt is started afresh after this long. The kernel's own retries grow further
/// apart, and would be up to a minute late when the network comes back.
const CONNECT_TIMEOUT_MS: i32 = 4000;

/// How much libzmq reads in one system call. Larger writes would gain little, and libzmq drops what
/// is left in its write buffer when a socket closes. The default of 8 KiB spends most of a stream's
/// time on system calls. Each connection has buffers of this size, so a much larger one would make a
/// device with hundreds of peers large.
const STREAM_BATCH_SIZE: i32 = 64 * 1024;

/// The default high-water mark in messages, and the most that ZeroMQ may queue for one peer.
pub const DEFAULT_HWM: u64 = 1000;

/// What the user's limits mean for a socket.
#[derive(Clone, Copy)]
pub struct SocketLimits {
    pub hwm: u64,
    pub max_size: u64,
    /// The size of the kernel's buffer for each connection. `None` leaves it to the kernel.
    pub kernel_buffer: Option<u64>,
    /// Whether the user has lowered the tool's limit in bytes.
    pub has_short_queue: bool,
}

/// The kind of ZeroMQ socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Push,
    Pull,
    Publish,
    /// Like `Publish`, but it never waits for a subscriber.
    Broadcast,
    Subscribe,
    /// A ROUTER where it binds, and a DEALER where it connects.
    Sessions,
}

#[derive(Clone)]
pub struct SocketOptions {
    pub pattern: Pattern,
    /// The subscriptions of a SUB socket. A topic is listed once for each time that it was
    /// subscribed to.
    pub topics: Vec<Vec<u8>>,
    /// Whether peers must pass the checks that the security flags ask for.
    is_guarded: bool,
    hwm: i32,
    frame_limit: u64,
    pub(crate) kernel_buffer: Option<u64>,
    /// Whether libzmq reads `STREAM_BATCH_SIZE` at a time.
    has_large_batches: bool,
}

impl SocketOptions {
    pub fn new(pattern: Pattern, limits: SocketLimits) -> Self {
        Self {
            pattern,
            topics: Vec::new(),
            is_guarded: true,
            hwm: limits.hwm.min(DEFAULT_HWM) as i32,
            frame_limit: limits.max_size.max(LEAST_FRAME_LIMIT),
            kernel_buffer: limits.kernel_buffer,
            has_large_batches: false,
        }
    }

    /// The options for a socket that carries one ZeroMQ message for each of the user's.
    ///
    /// No mark counts the messages in libzmq's batch buffers. So those are large only beside TCP's
    /// far larger buffers, and only if the user has not asked for short queues.
    pub fn for_stream(pattern: Pattern, endpoints: &[Endpoint], limits: SocketLimits) -> Self {
        let options = Self::new(pattern, limits);
        let has_large_batches = matches!(pattern, Pattern::Push | Pattern::Pull)
            && endpoints.iter().all(|endpoint| matches!(endpoint.address(), Address::Tcp { .. }))
            && options.kernel_buffer.is_none()
            && options.hwm == DEFAULT_HWM as i32
            && !limits.has_short_queue;
        Self { has_large_batches, ..options }
    }

    /// The options for a socket that carries reports. These are small, and only the latest ones
    /// matter.
    pub fn for_reports(pattern: Pattern) -> Self {
        Self {
            pattern,
            topics: Vec::new(),
            is_guarded: true,
            // A run passes on the reports of all its hosts in one burst.
            hwm: 256,
            frame_limit: 256 * 1024,
            kernel_buffer: None,
            has_large_batches: false,
        }
    }

    /// The same options without authentication, for a socket that only this user can reach.
    pub fn private(&self) -> Self {
        Self { is_guarded: false, ..self.clone() }
    }

    pub fn subscribed_to(self, topics: Vec<Vec<u8>>) -> Self {
        Self { topics, ..self }
    }

    pub fn socket(&self, binds: bool) -> anyhow::Result<zmq::Socket> {
        let mut socket = CONTEXT.socket(match self.pattern {
            Pattern::Push => zmq::PUSH,
            Pattern::Pull => zmq::PULL,
            Pattern::Publish | Pattern::Broadcast => zmq::XPUB,
            Pattern::Subscribe => zmq::SUB,
            Pattern::Sessions if binds => zmq::ROUTER,
            Pattern::Sessions => zmq::DEALER,
        })?;
        if self.is_guarded {
            credentials::guard(&socket, binds)?;
        }
        socket.set_linger(0)?;
        socket.set_connect_timeout(CONNECT_TIMEOUT_MS)?;
        socket.set_backlog(ACCEPT_BACKLOG)?;
        socket.set_maxmsgsize((self.frame_limit + CURVE_OVERHEAD) as i64)?;
        socket.set_sndhwm(self.hwm)?;
        socket.set_rcvhwm(self.hwm)?;
        if let Some(size) = self.kernel_buffer {
            socket.set_sndbuf(size as i32)?;
            socket.set_rcvbuf(size as i32)?;
        }
        if self.has_large_batches {
            raw::set_number(&mut socket, zmq_sys::ZMQ_IN_BATCH_SIZE, STREAM_BATCH_SIZE)?;
        }
        match self.pattern {
            Pattern::Push | Pattern::Pull => {}
            Pattern::Broadcast => raw::set_flag(&mut socket, raw::ZMQ_XPUB_VERBOSER, true)?,
            Pattern::Publish => {
                raw::set_flag(&mut socket, raw::ZMQ_XPUB_VERBOSER, true)?;
                raw::set_flag(&mut socket, raw::ZMQ_XPUB_NODROP, true)?;
            }
            Pattern::Subscribe => {
                // A SUB socket sends its subscriptions, and a send limit would silently drop some.
                socket.set_sndhwm(0)?;
                self.topics.iter().try_for_each(|topic| socket.set_subscribe(topic))?;
            }
            Pattern::Sessions => {
                socket.set_maxmsgsize((self.frame_limit + PACKET_OVERHEAD) as i64)?;
                socket.set_sndhwm(MOST_UNSENT_PACKETS)?;
                socket.set_rcvhwm(DEFAULT_HWM as i32)?;
                if binds {
                    socket.set_router_mandatory(true)?;
                } else {
                    mark(&socket, RELIABLE_MARK)?;
                }
            }
        }
        Ok(socket)
    }
}

/// Gives the socket a routing id of this length, by which a listener recognises it. A ROUTER needs
/// each to be different.
pub(crate) fn mark(socket: &zmq::Socket, length: u8) -> zmq::Result<()> {
    socket.set_identity(
        format!("{:0width$x}", fanpipe_os::random_id(), width = length.into()).as_bytes(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_stay_small_where_the_user_expects_short_queues() {
        let is_large = |address: &Address, limits| {
            let endpoints = [Endpoint::Connect(address.clone())];
            SocketOptions::for_stream(Pattern::Push, &endpoints, limits).has_large_batches
        };
        let tcp = Address::loopback(1);
        let usual = SocketLimits {
            hwm: DEFAULT_HWM,
            max_size: 1,
            kernel_buffer: None,
            has_short_queue: false,
        };
        assert!(is_large(&tcp, usual));
        assert!(!is_large(&Address::Ipc("socket".into()), usual));
        assert!(!is_large(&tcp, SocketLimits { hwm: 10, ..usual }));
        assert!(!is_large(&tcp, SocketLimits { has_short_queue: true, ..usual }));
        assert!(!is_large(&tcp, SocketLimits { kernel_buffer: Some(4096), ..usual }));
    }
}
