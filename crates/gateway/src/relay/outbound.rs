//! Moves what web clients publish to a destination's ZeroMQ readers and web subscribers.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use fanpipe_core::modes::open_queue_sink;
use fanpipe_core::{
    Counts, Feedback, Halt, Pump, QueueSink, Settings, Sink, SinkConfig, SinkStatus, Source, Stage,
};
use fanpipe_net::{Address, Attachment, Endpoint, Watch};
use fanpipe_protocol::{JobId, Jobs, Queue, Room, Verdict};

use crate::config::Kind;
use crate::destination::Destination;
use crate::subscribers::queue::Origin;

pub struct Outbound {
    pump: Pump,
    outbox: Outbox,
    readers: Readers,
}

impl Outbound {
    pub fn bind(
        destination: Arc<Destination>,
        address: Address,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        let kind = destination.config.kind;
        // A topic publishes whether or not an outside program listens.
        let wait_for = (kind == Kind::Topic).then_some(0);
        let config =
            SinkConfig { wait_for, ..SinkConfig::new(kind.mode(), vec![Endpoint::Bind(address)]) };
        let output = open_queue_sink(&config, settings)?;
        Ok(Self {
            pump: Pump::new(Instant::now()),
            outbox: Outbox(Arc::clone(&destination)),
            readers: Readers {
                destination,
                output,
                taken: Queue::default(),
                is_web_turn: true,
                unsent: None,
                delivered: None,
            },
        })
    }

    pub fn turn(&mut self, now: Instant) -> Result<bool, Halt> {
        self.pump.turn(&mut self.outbox, &mut self.readers, now, |_| {})
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.readers.output.watch(watch);
    }

    pub fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.readers.output.close(now)
    }

    pub fn counts(&self) -> Counts {
        let counts = self.pump.counts;
        match self.readers.destination.config.kind {
            Kind::Topic => counts,
            // A queue's output drops only the messages that the web subscriber has had instead.
            Kind::Queue => Counts { sent: counts.sent + counts.dropped, dropped: 0, ..counts },
        }
    }

    pub fn attachments(&self) -> Vec<Attachment> {
        self.readers.output.attachments()
    }

    /// Whether a ZeroMQ reader is connected.
    pub fn has_reader(&self) -> bool {
        self.readers.output.waiting().is_none()
    }

    /// How many published messages no reader has been given.
    pub fn unsent(&self) -> u64 {
        self.outbox.0.outbox().load().messages + self.readers.status().queued.messages
    }

    /// Removes those messages, oldest first.
    pub fn take_unsent(&mut self) -> Vec<Jobs> {
        let Readers { output, taken, .. } = &mut self.readers;
        // Earlier outcomes are those of messages that a reader has had.
        while output.poll_feedback().is_some() {}
        output.cancel(JobId::default().run, u64::MAX);
        let mut unsent = Vec::new();
        while let Some(Feedback::Outcome(outcome)) = output.poll_feedback() {
            unsent.push(outcome.jobs);
        }
        unsent.extend(taken.drain().chain(self.outbox.0.outbox().drain()));
        unsent
    }
}

struct Outbox(Arc<Destination>);

impl Stage for Outbox {}

impl Source for Outbox {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        Ok(self.0.outbox().take(room))
    }
}

/// A topic's message goes to both the web subscribers and the ZeroMQ output. A queue's goes to one
/// of them, and stays in the outbox until one is ready.
struct Readers {
    destination: Arc<Destination>,
    output: Box<dyn QueueSink>,
    /// The messages of this turn.
    taken: Queue,
    /// A queue alternates between its web subscriber and its ZeroMQ readers. This says which is
    /// next.
    is_web_turn: bool,
    /// A copy of the message that a queue last put in `output`, for as long as it waits there.
    unsent: Option<Jobs>,
    /// The message that a queue has just given to its web subscriber.
    delivered: Option<Jobs>,
}

impl Readers {
    fn outside_is_ready(&self) -> bool {
        self.output.waiting().is_none()
    }

    fn choose_reader(&mut self, job: Jobs, now: Instant) -> Result<(), Halt> {
        let is_web_turn = self.is_web_turn;
        self.is_web_turn = !is_web_turn;
        if !self.outside_is_ready() || (is_web_turn && self.destination.wants_more()) {
            self.destination.deliver(job.batch.clone(), Origin::Web);
            self.delivered = Some(job);
            return Ok(());
        }
        self.unsent = Some(job.clone());
        self.output.put(job, now)
    }
}

impl Stage for Readers {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.output.advance(now)
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        for jobs in self.taken.drain() {
            if self.destination.config.kind == Kind::Queue {
                self.choose_reader(jobs, now)?;
            } else {
                self.destination.deliver(jobs.batch.clone(), Origin::Web);
                self.output.put(jobs, now)?;
            }
        }
        self.output.transmit(now)?;
        self.unsent.take_if(|_| self.output.status().queued.messages == 0);
        // The output learns that its readers are full or gone only when it tries to send. The
        // message must not wait for them while the web subscriber is ready.
        if let Some(job) = self.unsent.take_if(|_| self.destination.wants_more()) {
            self.output.cancel(job.id.run, u64::MAX);
            self.destination.deliver(job.batch.clone(), Origin::Web);
        }
        Ok(())
    }
}

impl Sink for Readers {
    fn room(&self) -> Room {
        match self.destination.config.kind {
            Kind::Topic => {
                let SinkStatus { queued, mark, .. } = self.status();
                Room::under(mark, queued)
            }
            Kind::Queue
                if self.taken.is_empty()
                    && self.unsent.is_none()
                    && (self.destination.wants_more() || self.outside_is_ready()) =>
            {
                Room::UNLIMITED.at_most(1)
            }
            Kind::Queue => Room::NONE,
        }
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.taken.push(jobs);
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let delivered =
            self.delivered.take().map(|job| Feedback::Outcome(job.ended(Verdict::Sent)));
        delivered.or_else(|| self.output.poll_feedback())
    }

    fn status(&self) -> SinkStatus {
        let output = self.output.status();
        SinkStatus { queued: output.queued + self.taken.load(), ..output }
    }
}
