//! Moves what an outside ZeroMQ program sends to a destination's web subscribers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanpipe_core::modes::{Drain, StockSource};
use fanpipe_core::{
    Counts, Feedback, Halt, Pump, Settings, Sink, SinkStatus, Source, SourceConfig, Stage,
};
use fanpipe_net::{Attachment, Explainer, Watch, check_endpoint};
use fanpipe_os::signals;
use fanpipe_protocol::{Jobs, Load, Queue, Role, Room, Verdict};

use crate::config::Kind;
use crate::destination::Destination;
use crate::subscribers::queue::{Origin, WebQueue};

/// The most that one destination reads from its ZeroMQ socket before the others get a turn.
const TURN_LIMIT: Load = Load::new(256, 64 * 1024);
const MAX_TURN_TIME: Duration = Duration::from_millis(5);

/// When a queue's subscriber leaves, messages may still be on their way to it. The queue keeps up
/// to this much of them for the next subscriber.
const MAX_BACKLOG: Load = Load::new(u64::MAX, 64 << 20);

/// How long to wait before trying again to open an input that failed to open.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// A queue without a subscriber closes its input once nothing has arrived for this long.
const CLOSE_AFTER: Duration = Duration::from_millis(100);

/// A sender that is turned away loses its own backlog, so a stopping gateway first reads on for up
/// to this long.
const LAST_READING: Duration = Duration::from_secs(1);

pub struct Inbound<'a> {
    settings: &'a Settings,
    pump: Pump,
    input: Option<StockSource>,
    drain: Option<Drain>,
    subscribers: Subscribers,
    reopen_at: Instant,
    last_arrival: Instant,
    explainer: Explainer,
}

impl<'a> Inbound<'a> {
    pub fn open(destination: Arc<Destination>, settings: &'a Settings) -> anyhow::Result<Self> {
        let (kind, now) = (destination.config.kind, Instant::now());
        let mut inbound = Self {
            settings,
            pump: Pump::new(now),
            input: None,
            drain: None,
            subscribers: Subscribers {
                destination,
                mark: TURN_LIMIT,
                arrived: Queue::default(),
                delivered: VecDeque::new(),
            },
            reopen_at: now,
            last_arrival: now,
            explainer: Explainer::default(),
        };
        match (kind, &inbound.subscribers.destination.config.outside) {
            // A queue needs no input until it has a subscriber, but a bad address is reported now.
            (Kind::Queue, Some(endpoint)) => check_endpoint(endpoint)?,
            _ => inbound.input = inbound.open_input()?,
        }
        Ok(inbound)
    }

    pub fn turn(&mut self, now: Instant, accepts_input: bool) -> Result<bool, Halt> {
        let destination = &self.subscribers.destination;
        let is_wanted = destination.queue().is_none_or(WebQueue::has_subscriber);
        if self.input.is_none() && is_wanted && now >= self.reopen_at {
            self.input = self.open_input().unwrap_or_else(|error| {
                log::warn!("the destination {}: {error:#}", destination.config.id);
                self.reopen_at = now + RETRY_AFTER;
                None
            });
        }

        // A connected PULL socket keeps receiving its share of the messages, so it must be closed
        // once the subscriber has gone. Closing would lose the messages in transit, so those are
        // read first.
        self.subscribers.mark = match (accepts_input, is_wanted) {
            (false, _) => Load::ZERO,
            (true, true) => TURN_LIMIT,
            (true, false) => MAX_BACKLOG,
        };
        let (mut closed, mut has_arrivals) = (Closed, false);
        let input: &mut dyn Source = match &mut self.input {
            Some(input) => input,
            None => &mut closed,
        };
        let more_to_do =
            self.pump.turn(input, &mut self.subscribers, now, |_| has_arrivals = true)?;
        self.explainer.observe(input.waiting().as_ref(), now);
        if has_arrivals || is_wanted || !accepts_input {
            self.last_arrival = now;
        } else if now - self.last_arrival >= CLOSE_AFTER
            && self.subscribers.arrived.load().bytes < MAX_BACKLOG.bytes / 2
            && !self.input.as_ref().is_some_and(StockSource::has_input)
        {
            self.input = None;
        }
        Ok(more_to_do)
    }

    pub fn watch<'w>(&'w self, watch: &mut Watch<'w>) {
        self.input.iter().for_each(|input| input.watch(watch));
    }

    /// Takes a step towards closing the input, which began at `start`. A queue reads what is on its
    /// way first, and must have no subscriber any more.
    pub fn close(&mut self, start: Instant, now: Instant) -> Result<(), Halt> {
        // A topic's messages are only copies.
        self.input.take_if(|_| self.subscribers.destination.config.kind == Kind::Topic);
        let Some(input) = &mut self.input else { return Ok(()) };
        if signals::received() > 1 {
            self.drain = Some(Drain::at_once(now));
        } else if now < start + LAST_READING {
            return self.turn(now, true).map(drop);
        }
        let drain = self.drain.get_or_insert(Drain::start(now));
        if drain.advance(input, &mut self.subscribers.arrived, now)?.is_ready() {
            self.input = None;
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.input.is_some()
    }

    /// Removes the messages that [`Self::undelivered`] counts, oldest first.
    pub fn take_undelivered(&mut self) -> Vec<Jobs> {
        self.subscribers.arrived.drain().collect()
    }

    /// How many messages have arrived that no web subscriber has been given.
    pub fn undelivered(&self) -> u64 {
        self.subscribers.arrived.load().messages
    }

    pub fn counts(&self) -> Counts {
        self.pump.counts
    }

    pub fn attachments(&self) -> Vec<Attachment> {
        self.input.iter().flat_map(|input| input.attachments()).collect()
    }

    fn open_input(&self) -> anyhow::Result<Option<StockSource>> {
        let config = &self.subscribers.destination.config;
        let open = |endpoint| {
            StockSource::open(
                &SourceConfig::new(config.kind.mode(), vec![endpoint], Role::Device),
                self.settings,
            )
        };
        config.outside.clone().map(open).transpose()
    }
}

/// Stands in for an input that is not open, so that what has arrived is still delivered.
struct Closed;

impl Stage for Closed {}

impl Source for Closed {
    fn take(&mut self, _room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        Ok(None)
    }
}

struct Subscribers {
    destination: Arc<Destination>,
    mark: Load,
    arrived: Queue,
    delivered: VecDeque<Jobs>,
}

impl Stage for Subscribers {
    /// Delivers messages one at a time, since an event may be far larger than its message.
    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        while self.destination.wants_more()
            && let Some(job) = self.arrived.take_first(1)
        {
            self.destination.deliver(job.batch.clone(), Origin::ZeroMq);
            self.delivered.push_back(job);
            if now.elapsed() > MAX_TURN_TIME {
                break;
            }
        }
        Ok(())
    }
}

impl Sink for Subscribers {
    fn room(&self) -> Room {
        Room::under(self.mark, self.arrived.load())
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.arrived.push(jobs);
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        Some(Feedback::Outcome(self.delivered.pop_front()?.ended(Verdict::Sent)))
    }

    fn status(&self) -> SinkStatus {
        SinkStatus { queued: self.arrived.load(), mark: self.mark, ..SinkStatus::default() }
    }
}
