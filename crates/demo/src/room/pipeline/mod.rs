//! The ZeroMQ side of the room: the device, and a socket for each producer and each consumer.

mod consumer;
mod producer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_core::Halt;
use fanpipe_net::{Mode, Watch};

use self::consumer::Consumer;
use self::producer::Producer;
use super::commands::{FLOOD_INTERVAL, flow_interval};
use super::device::Device;
use super::person::Outbox;
use super::state::{Classroom, PersonId, Setup};

/// The tags and names of the teacher's two producers.
pub const FLOW: [&str; 2] = ["P", "flow"];
pub const FLOOD: [&str; 2] = ["F", "flood"];

/// A job that one side has counted is counted by the other within this time, unless it is stuck or
/// lost.
const SETTLING_TIME: Duration = Duration::from_millis(500);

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
    /// How many jobs have left the producers, and how many have reached the people.
    sent: u64,
    received: u64,
    /// `sent` and the device's own count of sent jobs, as they were at that time.
    earlier: (u64, u64, Instant),
}

/// A producer of numbered jobs.
struct Counter {
    producer: Producer,
    /// When it last made a job.
    last: Instant,
    /// When it makes the next one, if it is to make any.
    due: Option<Instant>,
}

impl Pipeline {
    pub fn start(setup: Setup) -> anyhow::Result<Self> {
        let (device, now) = (Device::start(setup)?, Instant::now());
        let counter = |[tag, name]: [&str; 2]| {
            let producer = Producer::open(tag, name, setup, &device.for_producers)?;
            anyhow::Ok(Counter { producer, last: now, due: None })
        };
        Ok(Self {
            setup,
            consumers: BTreeMap::new(),
            producers: BTreeMap::new(),
            flow: counter(FLOW)?,
            flood: counter(FLOOD)?,
            device,
            has_begun: false,
            next_opening: now,
            sent: 0,
            received: 0,
            earlier: (0, 0, now),
        })
    }

    /// Makes the sockets match the room, and moves jobs between the two. It does nothing once its
    /// round is over.
    pub fn turn(&mut self, room: &mut Classroom, now: Instant) -> anyhow::Result<()> {
        if room.setup != self.setup {
            return Ok(());
        }
        self.device.advance(now)?;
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
        self.compare_counts(room, now);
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
            if !person.work.outbox.unsent.is_empty() && !self.producers.contains_key(&id) {
                let tag = person.tag.to_string();
                let producer = Producer::open(&tag, &person.name, self.setup, for_producers)?;
                self.producers.insert(id, producer);
            }
        }
        Ok(())
    }

    fn move_jobs(&mut self, room: &mut Classroom, now: Instant) -> Result<(), Halt> {
        for (&id, consumer) in &mut self.consumers {
            self.received += consumer.turn(room, id, now)?;
        }
        let flow = (self.has_begun && room.is_flowing).then(|| flow_interval(room));
        let traffic = &mut room.traffic;
        let flood = (self.has_begun && traffic.flood_left > 0).then_some(FLOOD_INTERVAL);
        self.flow.count("job", flow, &mut traffic.flow, now);
        traffic.flood_left -= u64::from(self.flood.count("flood", flood, &mut traffic.flood, now));

        self.sent += self.flow.producer.turn(&mut traffic.flow, now)?;
        self.sent += self.flood.producer.turn(&mut traffic.flood, now)?;
        for (id, producer) in &mut self.producers {
            if let Some(person) = room.people.get_mut(id) {
                self.sent += producer.turn(&mut person.work.outbox, now)?;
            }
        }
        Ok(())
    }

    /// Finds the jobs that are in no tool's queue. Only plain mode has any: they wait in socket
    /// buffers, or were sent to a consumer just as it crashed.
    fn compare_counts(&mut self, room: &mut Classroom, now: Instant) {
        let (figures, (sent, dealt, then)) = (&self.device.report.figures, self.earlier);
        if self.setup.mode != Mode::Plain {
            return;
        }
        room.traffic.device_queue = figures.queue;
        if now - then >= SETTLING_TIME {
            room.traffic.in_sockets = sent.saturating_sub(figures.taken);
            if room.people.values().all(|person| person.work.jobs.len() < consumer::MAX_PILE) {
                // Newer jobs can hide a loss for a while, so the highest count is the right one.
                let lost = &mut room.traffic.lost_on_the_way;
                *lost = dealt.saturating_sub(self.received).max(*lost);
            }
            self.earlier = (self.sent, figures.sent, now);
        }
    }
}

impl Counter {
    /// Makes a job every `interval`, and returns whether it has made one now. It waits while its
    /// queue is full.
    fn count(
        &mut self,
        word: &str,
        interval: Option<Duration>,
        outbox: &mut Outbox,
        now: Instant,
    ) -> bool {
        let interval = interval.filter(|_| outbox.unsent.is_empty());
        let is_due = interval.is_some_and(|interval| now >= self.last + interval);
        if is_due {
            outbox.unsent.push_back(format!("{word} {}", outbox.sent));
            self.last = now;
        }
        self.due = interval.map(|interval| self.last + interval);
        is_due
    }
}
