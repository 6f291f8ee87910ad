//! Works out from a port's failed handshakes whether a peer is set up wrongly, and how.

use std::time::{Duration, Instant};

use crate::security::refusal::Refusal;

/// A peer that is set up wrongly fails several times a second. Failures are collected for this long
/// before they are reported, because only some of the attempts reveal the cause.
const REPORT_AFTER: Duration = Duration::from_millis(500);

/// After this long without another failure, the peer is taken to have gone.
const FORGET_AFTER: Duration = Duration::from_secs(2);

/// Why a handshake failed. The end that notices a mismatch first closes the connection without
/// sending a reason, so the other end sees only `PeerHungUp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    PeerHungUp,
    /// This end closed the connection, and libzmq gave no reason. It does so when the two socket
    /// types do not match.
    SocketType,
    Security(Refusal),
    /// In reliable mode, ZeroMQ's handshake succeeded but the peer's hello never came.
    NoHello,
}

/// A series of failed handshakes with no successful one between them.
#[derive(Clone, Copy)]
pub struct Failures {
    cause: Cause,
    first: Instant,
    last: Instant,
    is_confirmed: bool,
}

impl Failures {
    /// Adds a failure to the `earlier` ones. A known cause is kept when the new one says nothing.
    pub fn add(earlier: Option<Self>, cause: Cause, now: Instant) -> Self {
        let new = Self { cause, first: now, last: now, is_confirmed: cause == Cause::NoHello };
        match earlier {
            Some(earlier) if cause == Cause::PeerHungUp => Self { last: now, ..earlier },
            Some(earlier) if cause != Cause::NoHello => Self { cause, last: now, ..earlier },
            _ => new,
        }
    }

    /// Returns `None` once the failures have stopped. With `must_repeat`, they count only if they
    /// go on: a peer that times out or exits can also leave an unfinished handshake behind.
    pub fn advance(mut self, must_repeat: bool, now: Instant) -> Option<Self> {
        let until = if must_repeat { self.last } else { now };
        self.is_confirmed |= until - self.first >= REPORT_AFTER;
        (now - self.last < FORGET_AFTER).then_some(self)
    }

    /// The cause, once there is enough evidence to tell the user.
    pub fn cause(self) -> Option<Cause> {
        self.is_confirmed.then_some(self.cause)
    }
}
