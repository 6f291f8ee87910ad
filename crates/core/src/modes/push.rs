//! Plain mode's way of sending: each message goes to the next receiver in turn.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::bail;

use super::Mode;
use super::send::{Outgoing, Pattern};
use crate::net::{Flush, Ports};
use crate::{Feedback, Watch};

/// Even a healthy socket takes a moment to close.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Push;

impl Pattern for Push {
    const MODE: Mode = Mode::Plain;
    const SOCKET: zmq::SocketType = zmq::PUSH;
    const AUDIENCE: &str = "receivers";

    fn count_audience(&mut self, ports: &Ports, _: &mut VecDeque<Feedback>) -> zmq::Result<u64> {
        Ok(ports.peers() as u64)
    }

    fn may_begin(&mut self, ports: &Ports, _now: Instant) -> bool {
        ports.peers() > 0
    }

    fn send(
        &mut self,
        ports: &mut Ports,
        message: Outgoing<'_>,
        _now: Instant,
    ) -> anyhow::Result<bool> {
        Ok(ports.take_turn(|port| Ok(port.peers() > 0 && message.send_on(port.socket_mut())?))?)
    }

    fn watch<'a>(&self, ports: &'a Ports, has_queue: bool, watch: &mut Watch<'a>) {
        ports.watch(watch, |port| (has_queue && port.peers() > 0).then_some(zmq::POLLOUT));
    }

    /// A slow receiver is waited for as long as it takes, and a vanished one for `linger`.
    fn judge_flush(flush: &Flush, linger: Duration, now: Instant) -> anyhow::Result<Poll<()>> {
        if let Some(address) = flush.stranded(linger.max(LEAST_PATIENCE), now) {
            bail!(
                "the receiver at {address} went away, and some messages that count as sent never left"
            );
        }
        Ok(Poll::Pending)
    }
}
