//! The source for the stock modes: PULL and SUB.

use std::time::Instant;

use bytesize::ByteSize;
use fanpipe_net::raw::descriptor_of;
use fanpipe_net::{
    Attachment, Mode, Pattern, Port, Ports, Side, SocketOptions, Wait, WaitKind, Watch,
};
use fanpipe_os::process_id;
use fanpipe_protocol::{Batch, BatchBuilder, JobId, Jobs, Load, Message, Peer, Queue, Room};

use super::subscribe::{change_subscription, distinct, repeat_shared_subscriptions};
use crate::config::{Settings, SourceConfig};
use crate::stage::{Feedback, Halt, Skipped, Source, SourceStatus, Stage};

/// The largest batch.
const BATCH: Load = Load::new(4096, 256 * 1024);

pub struct StockSource {
    pub ports: Ports,
    max_size: u64,
    /// Messages that wait for room. A message's size is known only once it has been received, so
    /// the last one may not fit.
    received: Queue,
    sender: Option<Peer>,
    next_id: JobId,
    /// Whether it subscribes to whatever the subscribers of its own sink do.
    follows_sink: bool,
    /// Whether it waits a moment for more of a stream. On a busy machine each wait can be long.
    pub gathers: bool,
    wants_more: bool,
    has_received: bool,
    skipped: Skipped,
}

impl StockSource {
    pub fn open(config: &SourceConfig, settings: &Settings) -> anyhow::Result<Self> {
        let (mode, endpoints, topics) = (config.mode, &config.endpoints, config.topics.clone());
        let follows_sink = mode == Mode::Pubsub && topics.is_empty();
        let options = match mode {
            Mode::Pubsub => SocketOptions::new(Pattern::Subscribe, settings.socket_limits())
                .subscribed_to(distinct(topics)),
            _ => SocketOptions::for_stream(Pattern::Pull, endpoints, settings.socket_limits()),
        };
        Ok(Self {
            follows_sink,
            ..Self::new(Ports::open(endpoints, Side::Input, mode, options)?, settings)
        })
    }

    pub fn new(ports: Ports, settings: &Settings) -> Self {
        Self {
            ports,
            max_size: settings.max_size,
            received: Queue::default(),
            next_id: JobId::first_of(process_id()),
            sender: None,
            follows_sink: false,
            gathers: true,
            wants_more: true,
            has_received: false,
            skipped: Skipped::default(),
        }
    }

    /// Whether a message has arrived that has not been taken.
    pub fn has_input(&self) -> bool {
        !self.received.is_empty() || self.ports.all.iter().any(Port::has_input)
    }

    /// Whether it has stopped watching its sockets for lack of room, and `room` is enough again.
    pub fn is_held_up(&self, room: Room) -> bool {
        let next = self.received.front().map_or(0, |jobs| jobs.batch.first().size());
        (!self.wants_more || !self.received.is_empty()) && room.admits(Load::of_one(next))
    }

    /// Gathers what has already arrived, until that reaches `limit`.
    fn receive(&mut self, limit: Load) -> zmq::Result<Batch> {
        // Without a look at every socket, libzmq checks only every 100 messages whether an idle sender
        // has sent one.
        if self.ports.all.iter().filter(|port| port.has_input()).count() == 0 {
            return Ok(BatchBuilder::default().finish());
        }
        let mut batch = BatchBuilder::with_capacity(2 * limit.bytes as usize);
        let mut frame = zmq::Message::new();
        let mut streak = 0;
        for _ in 0..limit.messages {
            let arrived = self.ports.take_turn(|port| {
                let arrival =
                    receive_message(port.socket(), &mut frame, &mut batch, self.max_size)?;
                if arrival == Arrival::Oversize {
                    self.skipped.oversize += 1;
                    log::warn!(
                        "dropped a message from {}: it is over --max-size ({})",
                        port.endpoint.address(),
                        ByteSize(self.max_size)
                    );
                }
                Ok(arrival != Arrival::Nothing)
            })?;
            if arrived && batch.load().messages == 1 {
                self.sender =
                    descriptor_of(&mut frame).and_then(|fd| fd.parse().ok()).map(Peer::Connection);
            }
            if (!arrived && (streak < 2 || !self.gathers)) || batch.load().bytes >= limit.bytes {
                break;
            }
            streak = if arrived { streak + 1 } else { 0 };
            if !arrived {
                // libzmq's I/O thread reads one buffer at a time. In a stream, letting it read on is
                // far cheaper than being woken for each piece.
                std::thread::yield_now();
            }
        }
        Ok(batch.finish())
    }
}

impl Stage for StockSource {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        Ok(self.ports.advance(now, |port, options, changes| {
            if changes.arrivals > 0 {
                repeat_shared_subscriptions(port.socket(), &options.topics);
            }
        })?)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.ports.watch(watch, |_| self.wants_more.then_some(zmq::POLLIN));
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.ports.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        self.ports.waiting().or_else(|| {
            let topics = &self.ports.options.topics;
            let is_filtered = !topics.is_empty() && topics.iter().all(|topic| !topic.is_empty());
            (is_filtered && !self.has_received).then(|| {
                let named: Vec<_> = topics.iter().take(5).map(|topic| Message::single(topic).to_string()).collect();
                WaitKind::NothingMatches.because(format!(
                    "connected, but nothing matches the topic {} yet; leave out --topic to see what is published",
                    named.join(" or ")
                ))
            })
        })
    }
}

impl Source for StockSource {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        if self.received.is_empty() && !room.is_none() && !self.ports.all.iter().all(Port::is_idle)
        {
            let batch = self.receive(room.free().min(BATCH))?;
            self.has_received |= !batch.is_empty();
            let jobs = Jobs::numbered(batch, &mut self.next_id);
            self.received.push(Jobs { sender: self.sender.take(), ..jobs });
        }
        let jobs = self.received.take(room);
        self.wants_more = self.received.is_empty() && !room.is_none();
        Ok(jobs)
    }

    /// Closes the sockets, so that senders stop sending to a tool that takes nothing more.
    fn stop_intake(&mut self) {
        // A subscriber's messages are only copies, so they do not count as lost.
        if self.ports.options.pattern == Pattern::Pull && !self.ports.all.is_empty() {
            let arrived = self.receive(BATCH).map_or(0, |batch| batch.len());
            self.skipped.abandoned = self.received.load().messages + arrived;
        }
        self.ports.all.clear();
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        match feedback {
            _ if !self.follows_sink => {}
            Feedback::Subscribed(topic) => change_subscription(&mut self.ports, topic, true),
            Feedback::Unsubscribed(topic) => change_subscription(&mut self.ports, topic, false),
            _ => {}
        }
    }

    fn status(&self) -> SourceStatus {
        SourceStatus { skipped: self.skipped, ..SourceStatus::default() }
    }
}

#[derive(PartialEq)]
enum Arrival {
    Nothing,
    Message,
    Oversize,
}

fn receive_message(
    socket: &zmq::Socket,
    frame: &mut zmq::Message,
    batch: &mut BatchBuilder,
    max_size: u64,
) -> zmq::Result<Arrival> {
    let mut arrival = Arrival::Message;
    loop {
        // A message arrives whole, so only its first frame can be missing.
        match socket.recv(frame, zmq::DONTWAIT) {
            Err(zmq::Error::EAGAIN) => return Ok(Arrival::Nothing),
            result => result?,
        }
        let more = frame.get_more();
        if arrival == Arrival::Message && batch.size_with(frame) <= max_size {
            batch.push_frame(frame, more);
        } else {
            batch.abandon_message();
            arrival = Arrival::Oversize;
        }
        if !more {
            return Ok(arrival);
        }
    }
}
