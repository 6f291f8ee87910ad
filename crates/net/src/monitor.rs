//! Reads a socket's monitor, which is the only way in which ZeroMQ reveals its connections.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use zmq::SocketEvent;

use crate::context::{CONTEXT, explain};
use crate::security::refusal::Refusal;
use crate::watch::Watch;
use crate::watched::WatchedSocket;

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Opened(RawFd),
    /// Some connection has finished its handshake; libzmq does not say which.
    Greeted,
    Refused(Refusal),
    /// The peer closed a connection, or let it time out, during the handshake.
    HandshakeAborted,
    Closed(RawFd),
    /// libzmq is going to try connecting again.
    Retrying,
    /// The socket is closed and has written out all it had.
    Gone,
}

pub struct Monitor(WatchedSocket);

impl Monitor {
    pub fn attach(socket: &zmq::Socket) -> anyhow::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let address = format!("inproc://monitor-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        socket.monitor(&address, SocketEvent::ALL.to_raw().into()).map_err(explain)?;
        let events = CONTEXT.socket(zmq::PAIR)?;
        // A full monitor would block libzmq's I/O thread. Every turn of the loop empties it.
        events.set_rcvhwm(0)?;
        events.connect(&address)?;
        Ok(Self(WatchedSocket::new(events)?))
    }

    pub fn next(&self) -> Option<Event> {
        if self.0.take_idle() {
            return None;
        }
        loop {
            let frames = self.0.get().recv_multipart(zmq::DONTWAIT).ok()?;
            let (kind, value) = frames.first()?.split_first_chunk()?;
            let value = u32::from_ne_bytes(value.try_into().ok()?);
            let descriptor = value.cast_signed();
            return Some(match u32::from(u16::from_ne_bytes(*kind)) {
                zmq_sys::ZMQ_EVENT_CONNECTED | zmq_sys::ZMQ_EVENT_ACCEPTED => {
                    Event::Opened(descriptor)
                }
                zmq_sys::ZMQ_EVENT_HANDSHAKE_SUCCEEDED => Event::Greeted,
                zmq_sys::ZMQ_EVENT_HANDSHAKE_FAILED_AUTH => Event::Refused(Refusal::Denied),
                zmq_sys::ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL => Event::Refused(match value {
                    zmq_sys::ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH => Refusal::OtherMechanism,
                    zmq_sys::ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC => Refusal::Undecipherable,
                    _ => continue,
                }),
                zmq_sys::ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL => Event::HandshakeAborted,
                zmq_sys::ZMQ_EVENT_DISCONNECTED => Event::Closed(descriptor),
                zmq_sys::ZMQ_EVENT_CONNECT_RETRIED => Event::Retrying,
                zmq_sys::ZMQ_EVENT_MONITOR_STOPPED => Event::Gone,
                _ => continue,
            });
        }
    }

    /// Discards the pending events, and returns whether the socket has closed and sent all it had.
    pub fn is_gone(&self) -> bool {
        std::iter::from_fn(|| self.next()).any(|event| matches!(event, Event::Gone))
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.socket(&self.0, zmq::POLLIN);
    }
}
