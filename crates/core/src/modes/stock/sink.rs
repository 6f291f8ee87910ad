//! The sink for the stock modes: a queue in front of PUSH or PUB sockets.
//!
//! The tool keeps its own queue because ZeroMQ's high-water mark is inexact: it does not count what
//! is in the kernel's buffers.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanpipe_net::{
    Attachment, Flush, Mode, Pattern, Ports, Side, SocketOptions, Wait, WaitKind, Watch, frames,
};
use fanpipe_os::process_id;
use fanpipe_protocol::{Batch, Capacity, Jobs, Load, Message, Queue, Room, Verdict, Workers};

use crate::config::{OwnerKind, Settings, SinkConfig, WhenFull};
use crate::modes::{NO_DROP_PERIOD, drop_for_lack_of_room};
use crate::stage::{Feedback, Halt, QueueSink, Sink, SinkStatus, Stage};

/// Even a healthy socket takes a moment to close.
const MIN_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The demand while a receiver takes all that is sent. Stock modes have no credit to measure it by.
const DEMAND_WHILE_FLOWING: u64 = 64;

/// The parts of sending that differ between PUSH and PUB.
pub trait SendStrategy: Default {
    const MODE: Mode;
    const PATTERN: Pattern;
    /// What `--wait-for` counts, in the plural.
    const RECEIVER_NOUN: &str;

    /// Reads what the receivers have said, and returns how many there are.
    fn count_receivers(
        &mut self,
        ports: &mut Ports,
        feedback: &mut VecDeque<Feedback>,
        now: Instant,
    ) -> anyhow::Result<u64>;

    /// Whether sending may begin, if `--wait-for` is not given.
    fn may_begin(&mut self, ports: &Ports, now: Instant) -> bool;

    /// Returns false if the message must wait.
    fn send(
        &mut self,
        ports: &mut Ports,
        message: Outgoing<'_>,
        now: Instant,
    ) -> anyhow::Result<bool>;

    fn watch<'a>(&self, ports: &'a Ports, has_queue: bool, watch: &mut Watch<'a>);

    /// Decides, from the `state` of a flush, whether to keep waiting, to finish or to fail.
    fn flush_result(
        flush: &Flush,
        state: Poll<()>,
        timeout: Duration,
        now: Instant,
    ) -> anyhow::Result<Poll<()>>;

    /// Sends the leading messages, and returns how many have gone.
    fn send_batch(
        &mut self,
        ports: &mut Ports,
        batch: &Batch,
        now: Instant,
    ) -> anyhow::Result<u64> {
        for (message, sent) in batch.iter().zip(0..) {
            if !self.send(ports, Outgoing { message, buffer: batch.bytes() }, now)? {
                return Ok(sent);
            }
        }
        Ok(batch.len())
    }

    /// Goes on closing the sockets.
    fn flush(
        flush: &mut Flush,
        ports: &mut Ports,
        linger: Duration,
        now: Instant,
    ) -> anyhow::Result<Poll<()>> {
        let state = flush.advance(ports, now)?;
        Self::flush_result(flush, state, linger.max(MIN_FLUSH_TIMEOUT), now)
    }
}

pub fn waiting_for_flush() -> Wait {
    WaitKind::SlowPeer.because("waiting for the receivers to take the last messages from ZeroMQ")
}

pub struct StockSink<P> {
    strategy: P,
    ports: Ports,
    /// The jobs of this turn. Under `--when-full drop` they may be more than the queue can hold.
    arrived: Queue,
    queue: Queue,
    mark: Load,
    wait_for: Option<u64>,
    when_full: WhenFull,
    linger: Duration,
    receivers: u64,
    /// Whether sending has begun. `--wait-for` holds back only the first message.
    begun: bool,
    /// Whether the jobs come from a spool, which must not publish them to nobody.
    needs_receiver: bool,
    started: Instant,

    feedback: VecDeque<Feedback>,
    flush: Option<Flush>,
}

impl<P: SendStrategy> StockSink<P> {
    pub fn open(config: &SinkConfig, settings: &Settings) -> anyhow::Result<Self> {
        let endpoints = &config.endpoints;
        Ok(Self {
            strategy: P::default(),
            ports: Ports::open(
                endpoints,
                Side::Output,
                P::MODE,
                SocketOptions::for_stream(P::PATTERN, endpoints, settings.socket_limits()),
            )?,
            arrived: Queue::default(),
            queue: Queue::default(),
            mark: settings.mark(P::MODE),
            wait_for: config.wait_for,
            when_full: config.when_full,
            linger: settings.linger,
            receivers: 0,
            begun: false,
            needs_receiver: config.owner == OwnerKind::Spool,
            started: Instant::now(),

            feedback: VecDeque::new(),
            flush: None,
        })
    }

    fn send_queued(&mut self, now: Instant) -> anyhow::Result<()> {
        self.begun = self.begun
            || match self.wait_for {
                Some(wanted) => self.receivers >= wanted,
                None => self.strategy.may_begin(&self.ports, now),
            };
        while self.may_send()
            && let Some(jobs) = self.queue.front()
        {
            let waiting = jobs.len();
            let sent = self.strategy.send_batch(&mut self.ports, &jobs.batch, now)?;

            let outcome = self.queue.take_first(sent).map(|jobs| jobs.ended(Verdict::Sent));
            self.feedback.extend(outcome.map(Feedback::Outcome));
            if sent < waiting {
                break;
            }
        }
        Ok(())
    }

    /// Queues the jobs as far as sending makes room for them, and drops the rest.
    fn admit(&mut self, mut jobs: Jobs, now: Instant) -> anyhow::Result<()> {
        while let Some(fitting) = jobs.take_front(Room::under(self.mark, self.queue.load())) {
            self.queue.push(fitting);
            self.send_queued(now)?;
        }
        if !jobs.is_empty() {
            self.feedback.push_back(Feedback::Outcome(drop_for_lack_of_room(jobs)));
        }
        Ok(())
    }

    fn may_send(&self) -> bool {
        self.begun && (self.receivers > 0 || !self.needs_receiver)
    }

    fn queued(&self) -> Load {
        self.queue.load() + self.arrived.load()
    }
}

impl<P: SendStrategy> Stage for StockSink<P> {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.ports.advance(now, |_, _, _| {})?;
        self.receivers = self.strategy.count_receivers(&mut self.ports, &mut self.feedback, now)?;
        Ok(())
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.send_queued(now)?;
        Ok(self.arrived.drain().try_for_each(|jobs| self.admit(jobs, now))?)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.flush {
            Some(flush) => flush.watch(watch),
            None => {
                self.strategy.watch(&self.ports, self.may_send() && !self.queue.is_empty(), watch)
            }
        }
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.ports.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        if self.flush.is_some() {
            return Some(waiting_for_flush());
        }
        match self.wait_for {
            Some(wanted) if !self.begun && self.ports.peers() > 0 => {
                Some(Wait::too_few(wanted, P::RECEIVER_NOUN, self.receivers))
            }
            _ if self.needs_receiver && self.receivers == 0 && self.ports.peers() > 0 => {
                Some(Wait::too_few(1, P::RECEIVER_NOUN, 0))
            }
            _ => self.ports.waiting(),
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        if !self.begun {
            return Ok(Poll::Ready(()));
        }
        let flush = self.flush.get_or_insert_with(|| Flush::start(now));
        Ok(P::flush(flush, &mut self.ports, self.linger, now)?)
    }
}

impl<P: SendStrategy> Sink for StockSink<P> {
    fn room(&self) -> Room {
        match self.when_full {
            WhenFull::Drop if self.begun || self.started.elapsed() > NO_DROP_PERIOD => {
                Room::UNLIMITED
            }
            _ => Room::under(self.mark, self.queued()),
        }
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.arrived.push(jobs);
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        self.feedback.pop_front()
    }

    fn capacity(&self) -> Capacity {
        let workers = Some(Workers { hands_off: true, ..Workers::only(process_id()) });
        Capacity { workers, ..Capacity::window(self.room(), Load::ZERO) }
    }

    fn status(&self) -> SinkStatus {
        SinkStatus { queued: self.queued(), mark: self.mark, ..SinkStatus::default() }
    }
}

impl<P: SendStrategy> QueueSink for StockSink<P> {
    fn demand(&self) -> u64 {
        match self.queue.is_empty() {
            true if self.begun && self.receivers > 0 => DEMAND_WHILE_FLOWING,
            true => 1,
            false => 0,
        }
        .saturating_sub(self.arrived.load().messages)
    }

    fn cancel(&mut self, run: u64, before: u64) {
        for queue in [&mut self.queue, &mut self.arrived] {
            let cancelled = queue.take_cancelled(run, before).into_iter();
            self.feedback
                .extend(cancelled.map(|jobs| Feedback::Outcome(jobs.ended(Verdict::Dropped))));
        }
    }
}

/// A message, and the buffer that it lies in.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    message: Message<'a>,
    buffer: &'a Bytes,
}

impl Outgoing<'_> {
    /// Returns false if the socket has no room for it.
    pub fn send_on(self, socket: &mut zmq::Socket) -> zmq::Result<bool> {
        let mut frames = self.message.frames().enumerate().peekable();
        while let Some((index, frame)) = frames.next() {
            match frames::send(socket, frame, self.buffer, frames.peek().is_some()) {
                Err(zmq::Error::EAGAIN) if index == 0 => return Ok(false),
                // The peer has gone, and the message is lost. libzmq now discards frames until it
                // sees a last one, so the remaining frames must still be sent.
                Err(zmq::Error::EAGAIN) => {}
                result => result?,
            }
        }
        Ok(true)
    }
}
