//! Plain mode's way of sending: each message goes to the next receiver in turn.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::bail;
use fanpipe_net::{Flush, Mode, Pattern, Ports, Watch};

use super::sink::{Outgoing, SendStrategy};
use crate::stage::Feedback;

#[derive(Default)]
pub struct Push;

impl SendStrategy for Push {
    const MODE: Mode = Mode::Plain;
    const PATTERN: Pattern = Pattern::Push;
    const RECEIVER_NOUN: &str = "receivers";

    fn count_receivers(
        &mut self,
        ports: &mut Ports,
        _: &mut VecDeque<Feedback>,
        _now: Instant,
    ) -> anyhow::Result<u64> {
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

    /// A slow receiver is waited for as long as it takes, but not a vanished one.
    fn flush_result(
        flush: &Flush,
        state: Poll<()>,
        timeout: Duration,
        now: Instant,
    ) -> anyhow::Result<Poll<()>> {
        const LOSS: &str = "went away, and some messages that count as sent never left";
        match (state, flush.stranded(timeout, now)) {
            (Poll::Ready(()), _) if flush.was_cut_off() => bail!("a receiver {LOSS}"),
            (Poll::Pending, Some(address)) => bail!("the receiver at {address} {LOSS}"),
            _ => Ok(state),
        }
    }
}
