//! The main thread: moves each destination's messages between its sockets and the web side.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use fanpipe_core::flags::{CommonFlags, ReceiverFlags, SenderFlags};
use fanpipe_core::modes::{Custody, Role};
use fanpipe_core::{Endpoint, Explainer, Halt, Sink, Source, Watch, signals};
use fanpipe_message::{Jobs, Load, Room};

use crate::config::Kind;
use crate::destination::Destination;

const TICK: Duration = Duration::from_millis(100);

/// The most that one destination takes from outside before the others get a turn.
const TURN: Load = Load::new(256, 64 * 1024);

pub struct Relay<'a> {
    destination: Arc<Destination>,
    flags: &'a CommonFlags,
    output: Option<Box<dyn Sink>>,
    input: Option<Box<dyn Source>>,
    /// Whether it is the web subscriber's turn, in a queue that outside programs read too.
    is_web_turn: bool,
    explainer: Explainer,
}

pub fn open<'a>(
    destinations: &[Arc<Destination>],
    flags: &'a CommonFlags,
) -> anyhow::Result<Vec<Relay<'a>>> {
    let open = |destination: &Arc<Destination>| {
        Relay::open(Arc::clone(destination), flags)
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
        Err(Halt::SecondSignal | Halt::ReaderGone) => 130,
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
        if (is_closing && !more_to_do) || leave_at.is_some_and(|due| now >= due) {
            return Ok(());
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
    fn open(destination: Arc<Destination>, flags: &'a CommonFlags) -> anyhow::Result<Self> {
        let config = &destination.config;
        // A topic publishes whether or not an outside program listens.
        let wait_for = (config.kind == Kind::Topic).then_some(0);
        let bind = |address| {
            let sender = SenderFlags { wait_for, ..SenderFlags::default() };
            config.kind.mode().sink(&[Endpoint::Bind(address)], flags, &sender, Custody::default())
        };
        let output = config.publish.clone().map(bind).transpose()?;
        let mut relay = Self {
            destination,
            flags,
            output,
            input: None,
            is_web_turn: true,
            explainer: Explainer::default(),
        };
        // A queue's is closed again at once, but a bad address has been found by then.
        relay.input = relay.open_input()?.filter(|_| relay.destination.config.kind == Kind::Topic);
        Ok(relay)
    }

    fn open_input(&self) -> anyhow::Result<Option<Box<dyn Source>>> {
        let config = &self.destination.config;
        let (everything, flags) = (vec![Vec::new()], ReceiverFlags::default());
        let open = |endpoint| {
            config.kind.mode().source(&[endpoint], self.flags, &flags, everything, Role::Device)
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
        Ok(self.receive(now, takes_more)? || published)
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
        if self.input.is_none() && is_wanted {
            // A name that cannot be looked up just now is no reason to stop the other destinations.
            self.input = self.open_input().unwrap_or_default();
        }
        let Some(input) = &mut self.input else { return Ok(false) };
        input.advance(now)?;
        self.explainer.observe(input.waiting().as_ref(), now);

        // A connected PULL is dealt its share. So it closes when the subscriber has gone, unless
        // messages have arrived already: those wait for the next.
        let may_close = !is_wanted && self.destination.undelivered() == 0;
        let has_room = may_close || (takes_more && self.destination.wants_more());
        let room = if has_room { Room::under(TURN, Load::ZERO) } else { Room::NONE };
        let arrived = input.take(room, now)?;
        match &arrived {
            Some(Jobs { batch, .. }) => self.destination.deliver(batch),
            None if may_close => self.input = None,
            None => {}
        }
        Ok(arrived.is_some())
    }

    /// Whether someone is there to take what is left.
    fn is_draining(&self) -> bool {
        let has_reader = self.output.as_ref().is_some_and(|output| output.waiting().is_none());
        self.left() > 0 && (has_reader || self.destination.has_subscribers())
    }

    fn left(&self) -> u64 {
        let unsent = self.output.as_ref().map_or(0, |output| output.held().queued.messages);
        self.destination.undelivered() + unsent
    }

    /// Returns whether it is closed.
    fn close(&mut self, now: Instant) -> Result<bool, Halt> {
        self.input = None;
        self.output.as_mut().map_or(Ok(true), |output| Ok(output.close(now)?.is_ready()))
    }
}
