//! The ZeroMQ side of the room: the device, and a socket for each producer and each consumer.

mod consumer;
mod producer;
mod transit;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_core::Halt;
use fanpipe_net::{Mode, Watch};
use fanpipe_protocol::Message;

use self::consumer::Consumer;
use self::producer::Producer;
use self::transit::Transit;
use super::commands::{FLOOD_INTERVAL, flow_interval};
use super::device::Device;
use super::ledger::{JobId, Ledger, Party};
use super::state::{Classroom, PersonId, Setup};

/// New sockets are opened at most this often, however quickly people crash and restart.
const OPENING_INTERVAL: Duration = Duration::from_millis(50);

/// The pause after a socket could not be opened.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// The tools of one round.
pub struct Pipeline {
    pub setup: Setup,
    consumers: BTreeMap<PersonId, Consumer>,
    producers: BTreeMap<PersonId, Producer>,
    flow: Counter,
    flood: Counter,
    device: Device,
    /// Whether all the people have connected. Until then the first of them would get every job.
    has_begun: bool,
    next_opening: Instant,
    transit: Transit,
}

/// A producer of numbered jobs.
struct Counter {
    party: Party,
    producer: Producer,
    /// When it last made a job.
    last: Instant,
    /// When it makes the next one, if it is to make any.
    due: Option<Instant>,
}

impl Pipeline {
    pub fn start(setup: Setup) -> anyhow::Result<Self> {
        let (device, now) = (Device::start(setup)?, Instant::now());
        let counter = |party, label| {
            let producer = Producer::open(party, label, setup, &device.for_producers)?;
            anyhow::Ok(Counter { party, producer, last: now, due: None })
        };
        Ok(Self {
            setup,
            consumers: BTreeMap::new(),
            producers: BTreeMap::new(),
            flow: counter(Party::Flow, "flow")?,
            flood: counter(Party::Flood, "flood")?,
            device,
            has_begun: false,
            next_opening: now,
            transit: Transit::default(),
        })
    }

    /// Makes the sockets match the room, and moves jobs between the two. It does nothing once its
    /// round is over.
    pub fn turn(&mut self, room: &mut Classroom, now: Instant) -> anyhow::Result<()> {
        if room.setup != self.setup {
            return Ok(());
        }
        let has_reported = self.device.advance(now)?;
        self.close_sockets(room);
        if now >= self.next_opening {
            self.next_opening = now + OPENING_INTERVAL;
            if let Err(error) = self.open_sockets(room) {
                log::warn!("someone has to wait for a socket: {error:#}");
                self.next_opening = now + RETRY_INTERVAL;
            }
        }
        let running = room.people.values().filter(|person| !person.is_crashed).count();
        self.has_begun |= self.device.consumers() >= running;
        self.move_jobs(room, now).map_err(|halt| match halt {
            Halt::Failed(error) | Halt::Refused(error) => error,
            Halt::ReaderGone | Halt::SecondSignal => anyhow!("the room was stopped"),
        })?;
        if has_reported && self.setup.mode == Mode::Plain {
            room.device_queue = self.device.report.figures.queue;
            self.transit.check(&mut room.ledger, room.device_queue);
        }
        Ok(())
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.consumers.values().for_each(|consumer| consumer.watch(watch));
        self.producers.values().for_each(|producer| producer.watch(watch));
        for counter in [&self.flow, &self.flood] {
            counter.producer.watch(watch);
            counter.due.into_iter().for_each(|due| watch.deadline(due));
        }
    }

    /// Dropping a socket sends no goodbye, so to the device it is a crash.
    fn close_sockets(&mut self, room: &Classroom) {
        let is_alive = |id: &PersonId, consumer: &mut Consumer| {
            room.people.get(id).is_some_and(|person| person.crashes == consumer.crashes)
        };
        self.consumers.retain(is_alive);
        self.producers.retain(|id, _| room.people.contains_key(id));
    }

    fn open_sockets(&mut self, room: &Classroom) -> anyhow::Result<()> {
        let Device { for_consumers, for_producers, .. } = &self.device;
        for (&id, person) in &room.people {
            if !person.is_crashed && !self.consumers.contains_key(&id) {
                self.consumers.insert(id, Consumer::open(person, self.setup, for_consumers)?);
            }
            let party = Party::Person(id);
            if !room.ledger.account(party).unsent.is_empty() && !self.producers.contains_key(&id) {
                let producer = Producer::open(party, &room.tag(party), self.setup, for_producers)?;
                self.producers.insert(id, producer);
            }
        }
        Ok(())
    }

    fn move_jobs(&mut self, room: &mut Classroom, now: Instant) -> Result<(), Halt> {
        for (&id, consumer) in &mut self.consumers {
            consumer.turn(room, id, now)?;
        }
        let flow = (self.has_begun && room.is_flowing).then(|| flow_interval(room));
        let flood = (self.has_begun && room.is_flooding).then_some(FLOOD_INTERVAL);
        self.flow.count("job", flow, &mut room.ledger, now);
        self.flood.count("flood", flood, &mut room.ledger, now);
        let counters = [&mut self.flow.producer, &mut self.flood.producer];
        let mut producers = counters.into_iter().chain(self.producers.values_mut());
        producers.try_for_each(|producer| producer.turn(&mut room.ledger, now))
    }
}

impl Counter {
    /// Makes a job every `interval`. It waits while its queue is full.
    fn count(&mut self, word: &str, interval: Option<Duration>, ledger: &mut Ledger, now: Instant) {
        let interval = interval.filter(|_| !ledger.is_blocked(self.party));
        if interval.is_some_and(|interval| now >= self.last + interval) {
            ledger.send(self.party, format!("{word} {}", ledger.account(self.party).sent));
            self.last = now;
        }
        self.due = interval.map(|interval| self.last + interval);
    }
}

/// The job that a message stands for. One that is not from this room gets 0, which no job has.
fn job_id(message: Message<'_>) -> JobId {
    let id = message.frames().next().and_then(|frame| frame.try_into().ok());
    id.map_or(0, JobId::from_be_bytes)
}
