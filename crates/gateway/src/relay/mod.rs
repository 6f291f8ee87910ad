//! The main thread: moves each destination's messages between its sockets and the web side.

mod inbound;
mod observer;
mod outbound;
mod unsent;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use fanpipe_core::modes::Drain;
use fanpipe_core::{Halt, Settings};
use fanpipe_net::Watch;
use fanpipe_os::signals;
use fanpipe_web::Running;

use self::inbound::Inbound;
pub use self::observer::Observer;
use self::outbound::Outbound;
use crate::destination::{Destination, Subscribers};
use crate::subscribers::queue::WebQueue;

const TICK: Duration = Duration::from_millis(100);

/// Even a healthy socket takes a moment to close.
const MIN_FLUSH: Duration = Duration::from_secs(1);

/// The ZeroMQ sockets of one destination.
pub struct Relay<'a> {
    destination: Arc<Destination>,
    outbound: Option<Outbound>,
    inbound: Inbound<'a>,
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

/// Relays until a signal arrives, delivers what it can, saves the rest, and returns the exit code.
pub fn run(
    mut relays: Vec<Relay<'_>>,
    mut observer: Observer,
    server: Running,
    settings: &Settings,
) -> u8 {
    let served = serve(&mut relays, &mut observer, settings.linger);
    let flushed = served.and_then(|deadline| close_outputs(&mut relays, deadline));
    // Subscribers confirm their last messages meanwhile. A second Ctrl-C asks for an end at once.
    if signals::received() < 2 {
        server.shut_down();
    }
    let closed = close_inputs(&mut relays);
    let exit_code = match flushed.and(closed).and_then(|()| check_haste()) {
        Ok(()) => 0,
        Err(Halt::Failed(error) | Halt::Refused(error)) => {
            log::error!("{error:#}");
            1
        }
        Err(Halt::SecondSignal | Halt::ReaderGone) => signals::INTERRUPTED,
    };
    let exit_code = exit_code.max(unsent::save(&mut relays, settings).into());
    observer.finish(&relays, exit_code);
    exit_code
}

/// After a signal it goes on for up to `linger`, while a reader takes messages. Returns when that
/// time is up, or would have been.
fn serve(
    relays: &mut [Relay<'_>],
    observer: &mut Observer,
    linger: Duration,
) -> Result<Instant, Halt> {
    let mut deadline = None;
    loop {
        let now = Instant::now();
        check_haste()?;
        if signals::received() > 0 {
            let due = *deadline.get_or_insert(now + linger);
            if now >= due || !relays.iter().any(Relay::is_draining) {
                return Ok(due);
            }
        }
        let mut more_to_do = false;
        for relay in relays.iter_mut() {
            more_to_do |= relay.turn(now, deadline.is_none())?;
        }
        observer.look(relays, now);
        let mut watch = Watch::until(if more_to_do { now } else { now + TICK });
        for relay in relays.iter() {
            relay.outbound.iter().for_each(|outbound| outbound.watch(&mut watch));
            relay.inbound.watch(&mut watch);
        }
        watch.sleep()?;
    }
}

/// Waits until ZeroMQ has written out what it was given.
fn close_outputs(relays: &mut [Relay<'_>], deadline: Instant) -> Result<(), Halt> {
    let deadline = deadline.max(Instant::now() + MIN_FLUSH);
    loop {
        let (now, mut is_closed) = (Instant::now(), true);
        check_haste()?;
        for outbound in relays.iter_mut().filter_map(|relay| relay.outbound.as_mut()) {
            is_closed &= outbound.close(now)?.is_ready();
        }
        if is_closed {
            // The web thread may still be writing the last events.
            std::thread::sleep(TICK);
            return Ok(());
        }
        if now >= deadline {
            return Err(anyhow!("a ZeroMQ reader was too slow, and the messages that were already on their way to it are lost").into());
        }
        std::thread::sleep(Drain::INTERVAL);
    }
}

fn close_inputs(relays: &mut [Relay<'_>]) -> Result<(), Halt> {
    let start = Instant::now();
    while relays.iter().any(|relay| relay.inbound.is_open()) {
        relays.iter_mut().try_for_each(|relay| relay.inbound.close(start, Instant::now()))?;
        std::thread::sleep(Drain::INTERVAL);
    }
    Ok(())
}

fn check_haste() -> Result<(), Halt> {
    if signals::received() > 1 { Err(Halt::SecondSignal) } else { Ok(()) }
}

impl<'a> Relay<'a> {
    fn open(destination: Arc<Destination>, settings: &'a Settings) -> anyhow::Result<Self> {
        let bind = |address| Outbound::bind(Arc::clone(&destination), address, settings);
        let outbound = destination.config.publish.clone().map(bind).transpose()?;
        let inbound = Inbound::open(Arc::clone(&destination), settings)?;
        Ok(Self { destination, outbound, inbound })
    }

    /// Moves messages in both directions, and returns whether more could move at once.
    fn turn(&mut self, now: Instant, accepts_input: bool) -> Result<bool, Halt> {
        let published = self.outbound.as_mut().map_or(Ok(false), |outbound| outbound.turn(now))?;
        Ok(self.inbound.turn(now, accepts_input)? | published)
    }

    /// Whether undelivered messages remain, and a reader is connected that can take them.
    fn is_draining(&self) -> bool {
        let is_for_reader = |outbound: &Outbound| outbound.unsent() > 0 && outbound.has_reader();
        match &self.destination.subscribers {
            Subscribers::Topic(topic) => self.undelivered() > 0 || topic.has_unsent(),
            Subscribers::Queue(queue) if queue.has_subscriber() => self.undelivered() > 0,
            Subscribers::Queue(_) => self.outbound.as_ref().is_some_and(is_for_reader),
        }
    }

    fn undelivered(&self) -> u64 {
        let waiting = self.destination.queue().map_or(0, WebQueue::waiting);
        waiting + self.inbound.undelivered() + self.outbound.as_ref().map_or(0, Outbound::unsent)
    }
}
