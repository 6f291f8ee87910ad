//! The main thread: moves each destination's messages between its sockets and the web side.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use fanpipe_core::modes::{Custody, Role};
use fanpipe_core::{
    Endpoint, Explainer, Halt, SenderSettings, Settings, Sink, Source, Watch, signals,
};
use fanpipe_message::{Load, Queue, Room};

use crate::config::Kind;
use crate::destination::Destination;

const TICK: Duration = Duration::from_millis(100);

/// The most that one destination takes from outside before the others get a turn.
const TURN: Load = Load::new(256, 64 * 1024);
const LONGEST_TURN: Duration = Duration::from_millis(5);

/// The most that a queue keeps for its next subscriber, of what was on its way to the last.
const LEFTOVERS: Load = Load::new(u64::MAX, 64 << 20);

/// How long an input that could not be opened is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Relay<'a> {
    destination: Arc<Destination>,
    settings: &'a Settings,
    output: Option<Box<dyn Sink>>,
    input: Option<Box<dyn Source>>,
    reopen_at: Instant,
    /// From outside, and not yet given to the subscribers.
    arrived: Queue,
    last_arrival: Instant,
    /// Whether it is the web subscriber's turn, in a queue that outside programs read too.
    is_web_turn: bool,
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

/// Returns the exit code, after a signal and up to `linger` in which the queues may drain.
pub fn run(mut relays: Vec<Relay<'_>>, linger: Duration) -> anyhow::Result<u8> {
    let ended = serve(&mut relays, linger);
    let left: u64 = relays.iter().map(Relay::left).sum();
    if left > 0 {
        log::warn!("{left} left: these messages were accepted, but nobody took them");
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
    let (mut leave_at, mut is_closing) = (None, false);
    loop {
        let now = Instant::now();
        match signals::received() {
            0 => {}
            1 => drop(leave_at.get_or_insert(now + linger)),
            _ => return Err(Halt::SecondSignal),
        }
        is_closing |= leave_at.is_some() && !relays.iter().any(Relay::is_draining);
        let mut more_to_do = false;
        for relay in relays.iter_mut() {
            more_to_do |= if is_closing {
                !relay.close(now)?
            } else {
                relay.turn(now, leave_at.is_none())?
            };
        }
        if is_closing && !more_to_do {
            // The web thread may still be writing the last events.
            std::thread::sleep(TICK);
            return Ok(());
        }
        if leave_at.is_some_and(|due| now >= due) {
            return match is_closing {
                true => Err(anyhow!("a slow reader has not taken all that was accepted").into()),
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
            config.kind.mode().open_sink(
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
            explainer: Explainer::default(),
        };
        // A queue's is closed again at once, but a bad address has been found by then.
        relay.input = relay.open_input()?.filter(|_| relay.destination.config.kind == Kind::Topic);
        Ok(relay)
    }

    fn open_input(&self) -> anyhow::Result<Option<Box<dyn Source>>> {
        let config = &self.destination.config;
        let everything = vec![Vec::new()];
        let open = |endpoint| {
            config.kind.mode().open_source(
                &[endpoint],
                self.settings,
                None,
                everything,
                Role::Device,
            )
        };
        config.outside.clone().map(open).transpose()
    }

    /// Returns whether it has moved anything.
    fn turn(&mut self, now: Instant, takes_more: bool) -> Result<bool, Halt> {
        if let Some(output) = &mut self.output {
            output.advance(now)?;
            while output.feedback().is_some() {}
        }
        let published = match self.destination.config.kind {
            Kind::Topic => self.broadcast(now)?,
            Kind::Queue => self.deal(now)?,
        };
        Ok(self.receive(now, takes_more)? | self.hand_out(now) | published)
    }

    fn broadcast(&mut self, now: Instant) -> Result<bool, Halt> {
        let Some(output) = &mut self.output else { return Ok(false) };
        let Some(jobs) = self.destination.outbox().take(output.room()) else { return Ok(false) };
        self.destination.deliver(&jobs.batch);
        output.put(jobs, now)?;
        Ok(true)
    }

    /// A message stays in the outbox until someone is ready for it.
    fn deal(&mut self, now: Instant) -> Result<bool, Halt> {
        let Some(output) = &mut self.output else { return Ok(false) };
        let web_is_ready = self.destination.wants_more();
        let outside_is_ready = output.held().queued.messages == 0 && output.waiting().is_none();
        let next =
            (web_is_ready || outside_is_ready).then(|| self.destination.outbox().take_first(1));
        let Some(job) = next.flatten() else { return Ok(false) };
        if web_is_ready && (self.is_web_turn || !outside_is_ready) {
            self.destination.deliver(&job.batch);
        } else {
            output.put(job, now)?;
        }
        self.is_web_turn = !self.is_web_turn;
        Ok(true)
    }

    fn receive(&mut self, now: Instant, takes_more: bool) -> Result<bool, Halt> {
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

        // A connected PULL is dealt its share, so it closes once the subscriber has gone. What is on
        // its way would be lost by that, and is taken in first.
        let mark = if is_wanted { TURN } else { LEFTOVERS };
        let room = if takes_more { Room::under(mark, self.arrived.load()) } else { Room::NONE };
        let jobs = input.take(room, now)?;
        if jobs.is_some() || is_wanted {
            self.last_arrival = now;
        } else if now - self.last_arrival >= TICK && self.arrived.load().bytes < LEFTOVERS.bytes / 2
        {
            self.input = None;
        }
        Ok(jobs.map(|jobs| self.arrived.push(jobs)).is_some())
    }

    /// One at a time, since an event may be far larger than its message.
    fn hand_out(&mut self, now: Instant) -> bool {
        let before = self.arrived.load();
        while self.destination.wants_more()
            && let Some(job) = self.arrived.take_first(1)
        {
            self.destination.deliver(&job.batch);
            if now.elapsed() > LONGEST_TURN {
                break;
            }
        }
        self.arrived.load() != before
    }

    /// Whether someone is there to take what is left.
    fn is_draining(&self) -> bool {
        let has_reader = self.output.as_ref().is_some_and(|output| output.waiting().is_none());
        let is_for_subscriber = self.left() > 0 && self.destination.has_subscribers();
        let is_for_reader = self.left() > self.arrived.load().messages && has_reader;
        is_for_subscriber || is_for_reader || self.destination.has_unread()
    }

    fn left(&self) -> u64 {
        let unsent = self.output.as_ref().map_or(0, |output| output.held().queued.messages);
        self.destination.undelivered() + self.arrived.load().messages + unsent
    }

    /// Returns whether it is closed.
    fn close(&mut self, now: Instant) -> Result<bool, Halt> {
        self.input = None;
        self.output.as_mut().map_or(Ok(true), |output| Ok(output.close(now)?.is_ready()))
    }
}
