//! Pubsub mode's way of strategy: each message goes to every matching subscriber that keeps up.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::sink::{Outgoing, SendStrategy};
use crate::net::flush::Flush;
use crate::net::options::Pattern;
use crate::net::ports::Ports;
use crate::net::raw;
use crate::process::watch::Watch;
use crate::settings::Mode;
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
        ports: &Ports,
        feedback: &mut VecDeque<Feedback>,
    ) -> zmq::Result<u64> {
        for port in &ports.all {
            while let Ok(notice) = port.socket().recv_bytes(zmq::DONTWAIT) {
                match notice.split_first() {
                    Some((1, topic)) => {
                        self.subscriptions += 1;
                        feedback.push_back(Feedback::Subscribed(topic.to_vec()));
                    }
                    Some((0, topic)) => {
                        self.subscriptions = self.subscriptions.saturating_sub(1);
                        feedback.push_back(Feedback::Unsubscribed(topic.to_vec()));
                    }
                    _ => {}
                }
            }
        }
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
