//! The sink for the stock modes: a queue in front of PUSH or PUB sockets.
//!
//! The queue is the tool's own because ZeroMQ's mark is inexact: it cannot see the kernel's buffers.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanpipe_message::{Jobs, Load, Message, Queue, Room, Verdict};

use super::Mode;
use crate::flags::{CommonFlags, SenderFlags, WhenFull};
use crate::net::{Flush, Ports, SocketOptions, raw};
use crate::{Endpoint, Feedback, Halt, Held, Side, Sink, Stage, Wait, WaitKind, Watch};

/// What sets PUSH and PUB apart.
pub trait Pattern: Default {
    const MODE: Mode;
    const SOCKET: zmq::SocketType;
    /// What `--wait-for` counts, in the plural.
    const AUDIENCE: &str;

    /// Reads what the receivers have said, and returns how many there are.
    fn count_audience(
        &mut self,
        ports: &Ports,
        feedback: &mut VecDeque<Feedback>,
    ) -> zmq::Result<u64>;

    /// Whether sending may begin, when no `--wait-for` says.
    fn may_begin(&mut self, ports: &Ports, now: Instant) -> bool;

    /// Returns false if the message must wait.
    fn send(
        &mut self,
        ports: &mut Ports,
        message: Outgoing<'_>,
        now: Instant,
    ) -> anyhow::Result<bool>;

    fn watch<'a>(&self, ports: &'a Ports, has_queue: bool, watch: &mut Watch<'a>);

    /// Decides what comes of a flush that is not over: wait on, leave it, or fail.
    fn judge_flush(flush: &Flush, linger: Duration, now: Instant) -> anyhow::Result<Poll<()>>;
}

pub struct Sender<P> {
    pattern: P,
    ports: Ports,
    queue: Queue,
    mark: Load,
    flags: SenderFlags,
    linger: Duration,
    audience: u64,
    /// `--wait-for` holds back only the first message.
    begun: bool,
    has_dropped: bool,
    feedback: VecDeque<Feedback>,
    flush: Option<Flush>,
}

impl<P: Pattern> Sender<P> {
    pub fn open(
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &SenderFlags,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            pattern: P::default(),
            ports: Ports::open(
                endpoints,
                Side::Output,
                P::MODE,
                SocketOptions::new(P::SOCKET, common),
            )?,
            queue: Queue::default(),
            mark: common.mark(),
            flags: flags.clone(),
            linger: common.linger,
            audience: 0,
            begun: false,
            has_dropped: false,
            feedback: VecDeque::new(),
            flush: None,
        })
    }

    fn send_queued(&mut self, now: Instant) -> anyhow::Result<()> {
        self.begun = self.begun
            || match self.flags.wait_for {
                Some(wanted) => self.audience >= wanted,
                None => self.pattern.may_begin(&self.ports, now),
            };
        while self.begun
            && let Some(jobs) = self.queue.front()
        {
            let (mut sent, waiting) = (0, jobs.len());
            for message in jobs.batch.iter() {
                let message = Outgoing { message, buffer: jobs.batch.bytes() };
                if !self.pattern.send(&mut self.ports, message, now)? {
                    break;
                }
                sent += 1;
            }
            let outcome = self.queue.take_first(sent).map(|jobs| jobs.ended(Verdict::Sent));
            self.feedback.extend(outcome.map(Feedback::Outcome));
            if sent < waiting {
                break;
            }
        }
        Ok(())
    }

    fn room_in_queue(&self) -> Room {
        Room::under(self.mark, self.queue.load())
    }
}

impl<P: Pattern> Stage for Sender<P> {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.ports.advance(now, |_, _, _| {})?;
        self.audience = self.pattern.count_audience(&self.ports, &mut self.feedback)?;
        Ok(self.send_queued(now)?)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.flush {
            Some(flush) => flush.watch(watch),
            None => self.pattern.watch(&self.ports, self.begun && !self.queue.is_empty(), watch),
        }
    }

    fn waiting(&self) -> Option<Wait> {
        if self.flush.is_some() {
            return Some(
                WaitKind::SlowPeer
                    .because("waiting for the receivers to take the last messages from ZeroMQ"),
            );
        }
        match self.flags.wait_for {
            Some(wanted) if !self.begun && self.ports.peers() > 0 => {
                Some(WaitKind::TooFewPeers.because(format!(
                    "waiting for {wanted} {} (--wait-for); {} so far",
                    P::AUDIENCE,
                    self.audience
                )))
            }
            _ => self.ports.waiting(),
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        if !self.begun {
            return Ok(Poll::Ready(()));
        }
        let flush = self.flush.get_or_insert_with(|| Flush::start(now));
        Ok(match flush.advance(&mut self.ports, now)? {
            Poll::Pending => P::judge_flush(flush, self.linger, now)?,
            ready => ready,
        })
    }
}

impl<P: Pattern> Sink for Sender<P> {
    fn room(&self) -> Room {
        match self.flags.when_full {
            WhenFull::Block => self.room_in_queue(),
            WhenFull::Drop => Room::UNLIMITED,
        }
    }

    fn put(&mut self, mut jobs: Jobs, now: Instant) -> Result<(), Halt> {
        while let Some(fitting) = jobs.take_front(self.room_in_queue()) {
            self.queue.push(fitting);
            self.send_queued(now)?;
        }
        if !jobs.is_empty() {
            if !std::mem::replace(&mut self.has_dropped, true) {
                log::warn!(
                    "the queue is full, so new messages are being dropped (--when-full drop)"
                );
            }
            self.feedback.push_back(Feedback::Outcome(jobs.ended(Verdict::Dropped)));
        }
        Ok(())
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.feedback.pop_front()
    }

    fn held(&self) -> Held {
        Held { queued: self.queue.load(), mark: self.mark, ..Held::default() }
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
            match raw::send(socket, self.buffer, frame, frames.peek().is_some()) {
                Err(zmq::Error::EAGAIN) if index == 0 => return Ok(false),
                // The peer has gone, and the message with it. libzmq now swallows frames up to a
                // last one, so the rest must still be offered.
                Err(zmq::Error::EAGAIN) => {}
                result => result?,
            }
        }
        Ok(true)
    }
}
