//! The main thread: moves each destination's messages between its sockets and the web side.

mod inbound;
mod observer;
mod outbound;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use fanpipe_core::{Halt, Settings};
use fanpipe_net::Watch;
use fanpipe_os::signals;

use self::inbound::Inbound;
pub use self::observer::Observer;
use self::outbound::Outbound;
use crate::destination::Destination;

const TICK: Duration = Duration::from_millis(100);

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

/// Relays until a signal arrives, lets the queues drain for up to `linger`, and returns the exit
/// code.
pub fn run(mut relays: Vec<Relay<'_>>, mut observer: Observer, linger: Duration) -> u8 {
    let ended = serve(&mut relays, &mut observer, linger);
    let left: u64 = relays.iter().map(Relay::undelivered).sum();
    if left > 0 {
        log::warn!("{left} left: these messages were accepted, but no reader received them");
    }
    let exit_code = match ended {
        Ok(()) => u8::from(left > 0),
        Err(Halt::Failed(error) | Halt::Refused(error)) => {
            log::error!("{error:#}");
            1
        }
        Err(Halt::SecondSignal | Halt::ReaderGone) => signals::INTERRUPTED,
    };
    observer.finish(&relays, exit_code);
    exit_code
}

fn serve(relays: &mut [Relay<'_>], observer: &mut Observer, linger: Duration) -> Result<(), Halt> {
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
        observer.look(relays, now);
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
            relay.outbound.iter().for_each(|outbound| outbound.watch(&mut watch));
            relay.inbound.watch(&mut watch);
        }
        watch.sleep()?;
    }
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
        let has_reader = self.outbound.as_ref().is_some_and(Outbound::has_reader);
        let is_for_subscriber = self.undelivered() > 0 && self.destination.has_subscribers();
        let is_for_reader = self.undelivered() > self.inbound.undelivered() && has_reader;
        is_for_subscriber || is_for_reader || self.destination.has_unread()
    }

    fn undelivered(&self) -> u64 {
        let unsent = self.outbound.as_ref().map_or(0, Outbound::unsent);
        self.destination.undelivered() + self.inbound.undelivered() + unsent
    }

    /// Starts or continues to close the sockets, and returns whether that has finished.
    fn close(&mut self, now: Instant) -> Result<bool, Halt> {
        self.inbound.close();
        self.outbound.as_mut().map_or(Ok(true), |outbound| Ok(outbound.close(now)?.is_ready()))
    }
}
