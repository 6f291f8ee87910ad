//! Closes a PULL source without losing the messages that are on their way to it.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::Ports;
use fanpipe_protocol::{Load, Queue, Room};

use super::source::StockSource;
use crate::stage::{Halt, Source};

/// What is on its way is read for at most this long, and up to this much. A sender that is told to
/// stop has far less in transit.
const LONGEST_DRAIN: Duration = Duration::from_secs(30);
const LARGEST_DRAIN: Load = Load::new(u64::MAX, 256 << 20);

/// A sender that stays connected has nothing more on its way once it has been quiet for this long.
const QUIET_AFTER: Duration = Duration::from_secs(3);

/// The senders are told to stop, and their last messages are read until the `deadline`. Each
/// arrival puts that off, up to the `limit`.
#[derive(Clone, Copy, PartialEq)]
pub struct Drain {
    deadline: Instant,
    limit: Instant,
}

impl Drain {
    /// How often to call `advance`.
    pub const INTERVAL: Duration = Duration::from_millis(5);

    pub fn start(now: Instant) -> Self {
        Self { deadline: now + QUIET_AFTER, limit: now + LONGEST_DRAIN }
    }

    /// A drain that takes only what has already arrived.
    pub fn at_once(now: Instant) -> Self {
        Self { deadline: now, limit: now }
    }

    /// Moves what has arrived to `left`. It is ready when it has closed the source's sockets.
    pub fn advance(
        &mut self,
        source: &mut StockSource,
        left: &mut Queue,
        now: Instant,
    ) -> Result<Poll<()>, Halt> {
        let Ports { all, options, .. } = &mut source.ports;
        all.iter_mut().try_for_each(|port| port.turn_senders_away(options, now))?;
        let is_connected = all.iter().any(|port| port.connections().next().is_some());
        while let Some(jobs) = source.take(Room::under(LARGEST_DRAIN, left.load()), now)? {
            left.push(jobs);
            self.deadline = self.limit.min(now + QUIET_AFTER);
        }
        if is_connected {
            if now < self.deadline {
                return Ok(Poll::Pending);
            }
            log::warn!("a standard sender was still connected; any messages on their way are lost");
        }
        source.stop_intake();
        Ok(Poll::Ready(()))
    }
}
