//! Pubsub mode's strategy: each message goes to every matching subscriber that keeps up.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::{Flush, Mode, Pattern, Ports, Watch, raw};

use super::sink::{Outgoing, SendStrategy};
use super::subscribers::{Subscribers, read_notices};
use crate::stage::Feedback;

/// A subscriber counts as slow, and is skipped, only once it has taken nothing for this long. A
/// file is read so fast that even a healthy subscriber's queue fills before it is first scheduled.
const SLOW_SUBSCRIBER_AFTER: Duration = Duration::from_millis(100);

/// A PUB socket does not announce that it has room again.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// How long to wait after connecting for the subscriptions to arrive. What is published before them
/// reaches nobody.
const SUBSCRIPTION_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Publish {
    /// The subscribers of each port.
    subscribers: Vec<Subscribers>,
    subscriptions: u64,
    /// Since when there has been a peer to publish to.
    connected_since: Option<Instant>,
    /// The port that is holding up the current message, and since when.
    held_up: Option<(usize, Instant)>,
    /// Whether to suggest `--wait-for`, if a message reaches nobody.
    has_advice: bool,
}

impl SendStrategy for Publish {
    const MODE: Mode = Mode::Pubsub;
    const PATTERN: Pattern = Pattern::Publish;
    const RECEIVER_NOUN: &str = "subscriptions";

    fn count_receivers(
        &mut self,
        ports: &mut Ports,
        feedback: &mut VecDeque<Feedback>,
        now: Instant,
    ) -> anyhow::Result<u64> {
        self.subscribers.resize_with(ports.all.len(), Subscribers::default);
        let notices: Vec<_> = ports.all.iter().map(read_notices).collect();
        // The monitor announces a connection before its first notice, so this makes every sender of
        // these notices known, unless it has left again.
        if notices.iter().any(|notices| !notices.is_empty()) {
            ports.advance(now, |_, _, _| {})?;
        }
        for ((subscribers, port), notices) in
            self.subscribers.iter_mut().zip(&ports.all).zip(notices)
        {
            subscribers.update(port, notices, feedback);
        }
        self.subscriptions = self.subscribers.iter().map(Subscribers::count).sum();
        Ok(self.subscriptions)
    }

    /// A publisher that binds sends whether or not anyone listens. One that connects has been told
    /// where its subscribers are, so it waits for them.
    fn may_begin(&mut self, ports: &Ports, now: Instant) -> bool {
        self.has_advice = true;
        if ports.all.iter().all(|port| port.is_bound()) {
            return true;
        }
        ports.peers() > 0 && now - *self.connected_since.get_or_insert(now) >= SUBSCRIPTION_DELAY
    }

    fn send(
        &mut self,
        ports: &mut Ports,
        message: Outgoing<'_>,
        now: Instant,
    ) -> anyhow::Result<bool> {
        if self.subscriptions == 0 && std::mem::take(&mut self.has_advice) {
            log::info!(
                "nobody is subscribed, so messages reach no one; --wait-for 1 would hold them back"
            );
        }
        let (first_port, mut since) = self.held_up.take().unwrap_or((0, now));
        for (index, port) in ports.all.iter_mut().enumerate().skip(first_port) {
            if port.peers() > 0 && !message.send_on(port.socket_mut())? {
                if now - since < SLOW_SUBSCRIBER_AFTER {
                    self.held_up = Some((index, since));
                    return Ok(false);
                }
                // libzmq then passes over that subscriber until it has caught up.
                raw::set_flag(port.socket_mut(), raw::ZMQ_XPUB_NODROP, false)?;
                message.send_on(port.socket_mut())?;
                raw::set_flag(port.socket_mut(), raw::ZMQ_XPUB_NODROP, true)?;
            }
            since = now;
        }
        Ok(true)
    }

    fn watch<'a>(&self, ports: &'a Ports, has_queue: bool, watch: &mut Watch<'a>) {
        ports.watch(watch, |_| Some(zmq::POLLIN));
        if has_queue {
            watch.deadline(Instant::now() + RETRY_INTERVAL);
        }
    }

    /// A subscriber that has stopped taking messages misses the rest.
    fn flush_result(
        flush: &Flush,
        state: Poll<()>,
        timeout: Duration,
        now: Instant,
    ) -> anyhow::Result<Poll<()>> {
        Ok(if flush.stalled_for(now) > timeout { Poll::Ready(()) } else { state })
    }
}
