//! The main thread: moves each destination's messages between its sockets and the web side.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use fanpipe_core::modes::{Custody, open_sink, open_source};
use fanpipe_core::{Halt, SenderSettings, Settings, Sink, Source};
use fanpipe_net::{Endpoint, Explainer, Watch};
use fanpipe_os::signals;
use fanpipe_protocol::{Jobs, Load, Queue, Role, Room};

use crate::config::Kind;
use crate::destination::Destination;

const TICK: Duration = Duration::from_millis(100);

/// The most that one destination reads from its ZeroMQ socket before the others get a turn.
const TURN_LIMIT: Load = Load::new(256, 64 * 1024);
const MAX_TURN_TIME: Duration = Duration::from_millis(5);

/// When a queue's subscriber leaves, messages may still be on their way to it. The queue keeps up
/// to this much of them for the next subscriber.
const MAX_BACKLOG: Load = Load::new(u64::MAX, 64 << 20);

/// How long to wait before trying again to open an input that failed to open.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// The ZeroMQ sockets of one destination.
pub struct Relay<'a> {
    destination: Arc<Destination>,
    settings: &'a Settings,
    output: Option<Box<dyn Sink>>,
    input: Option<Box<dyn Source>>,
    reopen_at: Instant,
    /// Messages from the ZeroMQ input that have not yet been given to the web subscribers.
    arrived: Queue,
    last_arrival: Instant,
    /// A queue alternates between its web subscriber and its ZeroMQ readers. This says which is
    /// next.
    is_web_turn: bool,
    /// A copy of the message that a queue last put in `output`, for as long as it waits there.
    unsent: Option<Jobs>,
    explainer: Explainer,
}

pub fn open<'a>(
    destinations: &[Arc<Destination>],
    settings: &'a Settings,
) -> anyhow::Result<Vec<Relay<'a>>> {
    let open = |destination: &Arc<Destination>| {
        Relay::open(Arc::clone(destination), settings)
            .with_context(|| format!("the destination {}", destination.config.id))
    };
    destinations.iter().map(open).collect()
}

/// Relays until a signal arrives, lets the queues drain for up to `linger`, and returns the exit
/// code.
pub fn run(mut relays: Vec<Relay<'_>>, linger: Duration) -> anyhow::Result<u8> {
    let ended = serve(&mut relays, linger);
    let left: u64 = relays.iter().map(Relay::undelivered).sum();
    if left > 0 {
        log::warn!("{left} left: these messages were accepted, but no reader received them");
    }
    Ok(match ended {
        Ok(()) => u8::from(left > 0),
        Err(Halt::Failed(error) | Halt::Refused(error)) => {
            log::error!("{error:#}");
            1
        }
        Err(Halt::SecondSignal | Halt::ReaderGone) => signals::INTERRUPTED,
    })
}

fn serve(relays: &mut [Relay<'_>], linger: Duration) -> Result<(), Halt> {
    let (mut deadline, mut is_closing) = (None, false);
    loop {
        let now = Instant::now();
        match signals::received() {
            0 => {}
            1 => drop(deadline.get_or_insert(now + linger)),
            _ => return Err(Halt::SecondSignal),
        }
        is_closing |= deadline.is_some() && !relays.iter().any(Relay::is_draining);
        let mut more_to_do = false;
        for relay in relays.iter_mut() {
            more_to_do |= if is_closing {
                !relay.close(now)?
            } else {
                relay.turn(now, deadline.is_none())?
            };
        }
        if is_closing && !more_to_do {
            // The web thread may still be writing the last events.
            std::thread::sleep(TICK);
            return Ok(());
        }
        if deadline.is_some_and(|due| now >= due) {
            return match is_closing {
                true => Err(anyhow!("a ZeroMQ reader was too slow to receive all accepted messages before the gateway stopped").into()),
                false => Ok(()),
            };
        }
        let mut watch = Watch::until(if more_to_do && !is_closing { now } else { now + TICK });
        for relay in relays.iter() {
            relay.output.iter().for_each(|output| output.watch(&mut watch));
            relay.input.iter().for_each(|input| input.watch(&mut watch));
        }
        watch.sleep()?;
    }
}

impl<'a> Relay<'a> {
    fn open(destination: Arc<Destination>, settings: &'a Settings) -> anyhow::Result<Self> {
        let config = &destination.config;
        let mut sender = SenderSettings::default();
        // A topic publishes whether or not an outside program listens.
        sender.wait_for = (config.kind == Kind::Topic).then_some(0);
        let bind = |address| {
            open_sink(
                config.kind.mode(),
                &[Endpoint::Bind(address)],
                settings,
                &sender,
                Custody::default(),
            )
        };
        let output = config.publish.clone().map(bind).transpose()?;
        let mut relay = Self {
            destination,
            settings,
            output,
            input: None,
            reopen_at: Instant::now(),
            arrived: Queue::default(),
            last_arrival: Instant::now(),
            is_web_turn: true,
            unsent: None,
            explainer: Explainer::default(),
        };
        // A queue needs no input until it has a subscriber. The input is still opened here, and
        // closed at once, so that a bad address is reported at start-up.
        relay.input = relay.open_input()?.filter(|_| relay.destination.config.kind == Kind::Topic);
        Ok(relay)
    }

    fn open_input(&self) -> anyhow::Result<Option<Box<dyn Source>>> {
        let config = &self.destination.config;
        let everything = vec![Vec::new()];
        let open = |endpoint| {
            open_source(
                config.kind.mode(),
                &[endpoint],
                self.settings,
                None,
                everything,
                Role::Device,
            )
        };
        config.outside.clone().map(open).transpose()
    }

    /// Moves messages in both directions, and returns whether there were any.
    fn turn(&mut self, now: Instant, accepts_input: bool) -> Result<bool, Halt> {
        if let Some(output) = &mut self.output {
            output.advance(now)?;
            while output.feedback().is_some() {}
        }
        let published = match self.destination.config.kind {
            Kind::Topic => self.broadcast(now)?,
            Kind::Queue => self.dispatch(now)?,
        };
        Ok(self.receive(now, accepts_input)? | self.deliver_arrived(now) | published)
    }

    fn broadcast(&mut self, now: Instant) -> Result<bool, Halt> {
        let Some(output) = &mut self.output else { return Ok(false) };
        let Some(jobs) = self.destination.outbox().take(output.room()) else { return Ok(false) };
        self.destination.deliver(&jobs.batch);
        output.put(jobs, now)?;
        Ok(true)
    }

    /// Sends a queue's next message to one reader. It stays in the outbox until a reader is ready.
    fn dispatch(&mut self, now: Instant) -> Result<bool, Halt> {
        let Some(output) = &mut self.output else { return Ok(false) };
        let web_is_ready = self.destination.wants_more();
        if output.held().queued.messages == 0 {
            self.unsent = None;
        }
        // The output learns that its readers are full or gone only when it tries to send. The
        // message must not wait for them while the web subscriber is ready.
        if let Some(job) = self.unsent.take_if(|_| web_is_ready) {
            output.cancel(job.id.run, u64::MAX);
            self.destination.deliver(&job.batch);
            return Ok(true);
        }
        let outside_is_ready = self.unsent.is_none() && output.waiting().is_none();
        let next =
            (web_is_ready || outside_is_ready).then(|| self.destination.outbox().take_first(1));
        let Some(job) = next.flatten() else { return Ok(false) };
        if web_is_ready && (self.is_web_turn || !outside_is_ready) {
            self.destination.deliver(&job.batch);
        } else {
            self.unsent = Some(job.clone());
            output.put(job, now)?;
        }
        self.is_web_turn = !self.is_web_turn;
        Ok(true)
    }

    fn receive(&mut self, now: Instant, accepts_input: bool) -> Result<bool, Halt> {
        let is_wanted =
            self.destination.config.kind == Kind::Topic || self.destination.has_subscribers();
        if self.input.is_none() && is_wanted && now >= self.reopen_at {
            self.input = self.open_input().unwrap_or_else(|error| {
                log::warn!("the destination {}: {error:#}", self.destination.config.id);
                self.reopen_at = now + RETRY_AFTER;
                None
            });
        }
        let Some(input) = &mut self.input else { return Ok(false) };
        input.advance(now)?;
        self.explainer.observe(input.waiting().as_ref(), now);

        // A connected PULL socket keeps receiving its share of the messages, so it must be closed
        // once the subscriber has gone. Closing would lose the messages in transit, so those are
        // read first.
        let mark = if is_wanted { TURN_LIMIT } else { MAX_BACKLOG };
        let room = if accepts_input { Room::under(mark, self.arrived.load()) } else { Room::NONE };
        let jobs = input.take(room, now)?;
        if jobs.is_some() || is_wanted {
            self.last_arrival = now;
        } else if now - self.last_arrival >= TICK
            && self.arrived.load().bytes < MAX_BACKLOG.bytes / 2
        {
            self.input = None;
        }
        Ok(jobs.map(|jobs| self.arrived.push(jobs)).is_some())
    }

    /// Delivers messages one at a time, since an event may be far larger than its message.
    fn deliver_arrived(&mut self, now: Instant) -> bool {
        let before = self.arrived.load();
        while self.destination.wants_more()
            && let Some(job) = self.arrived.take_first(1)
        {
            self.destination.deliver(&job.batch);
            if now.elapsed() > MAX_TURN_TIME {
                break;
            }
        }
        self.arrived.load() != before
    }

    /// Whether undelivered messages remain, and a reader is connected that can take them.
    fn is_draining(&self) -> bool {
        let has_reader = self.output.as_ref().is_some_and(|output| output.waiting().is_none());
        let is_for_subscriber = self.undelivered() > 0 && self.destination.has_subscribers();
        let is_for_reader = self.undelivered() > self.arrived.load().messages && has_reader;
        is_for_subscriber || is_for_reader || self.destination.has_unread()
    }

    fn undelivered(&self) -> u64 {
        let unsent = self.output.as_ref().map_or(0, |output| output.held().queued.messages);
        self.destination.undelivered() + self.arrived.load().messages + unsent
    }

    /// Starts or continues to close the sockets, and returns whether that has finished.
    fn close(&mut self, now: Instant) -> Result<bool, Halt> {
        self.input = None;
        self.output.as_mut().map_or(Ok(true), |output| Ok(output.close(now)?.is_ready()))
    }
}
