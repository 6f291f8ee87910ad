//! The connection between a sender and a receiver, which is made again whenever it breaks.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use fanpipe_protocol::JobId;
use fanpipe_protocol::{Frames, LinkId, Packet, Sessions};
use fastrand::Rng;

use crate::checker::{Checker, ids};

/// Both ends use the connection's number as their link.
pub struct Wire {
    /// The nodes at the receiving and the sending end, so that `sending` is an index.
    pub nodes: [usize; 2],
    pub sender_dials: bool,
    /// In microseconds.
    pub latency: Range<u64>,
    pub connection: Option<Connection>,
}

pub struct Connection {
    pub link: LinkId,
    latency: Range<u64>,
    /// What is on its way to each end.
    inbound: [VecDeque<(Instant, Signal)>; 2],
    is_open: [bool; 2],
    /// A silent connection swallows everything, even its own closing.
    pub is_silent: bool,
    carried: Vec<JobId>,
    /// For each channel, by the latest report that has reached the sender.
    credit: std::collections::BTreeMap<u64, Credit>,
}

enum Signal {
    Dialled,
    Packet(Frames),
    Closed,
}

impl Connection {
    pub fn new(link: LinkId, &Wire { sender_dials, ref latency, .. }: &Wire, at: Instant) -> Self {
        let mut inbound = [VecDeque::new(), VecDeque::new()];
        inbound[usize::from(sender_dials)].push_back((at, Signal::Dialled));
        let is_open = [!sender_dials, sender_dials];
        let latency = latency.clone();
        Self {
            link,
            latency,
            inbound,
            is_open,
            is_silent: false,
            carried: Vec::new(),
            credit: Default::default(),
        }
    }

    pub fn next_arrival(&self, sending: bool) -> Option<Instant> {
        self.inbound[usize::from(sending)].front().map(|(at, _)| *at)
    }

    /// Gives one end the next thing that has reached it, and returns whether there was any.
    pub fn deliver(&mut self, sending: bool, sessions: &mut Sessions, now: Instant) -> bool {
        if self.next_arrival(sending).is_none_or(|at| at > now) {
            return false;
        }
        match self.inbound[usize::from(sending)].pop_front().unwrap().1 {
            Signal::Dialled => sessions.dialled(self.link, now),
            Signal::Closed => sessions.closed(self.link),
            Signal::Packet(frames) => {
                if let Some((channel, Packet::Report(report))) = unwrap(&frames) {
                    self.credit.entry(channel).or_default().allowed =
                        report.seen + report.credit.messages;
                }
                self.is_open[usize::from(sending)] = true;
                sessions.received(self.link, Ok(frames), now);
            }
        }
        true
    }

    pub fn send(
        &mut self,
        from_sender: bool,
        frames: Frames,
        rng: &mut Rng,
        checker: &mut Checker,
        now: Instant,
    ) {
        if let Some((channel, Packet::Jobs(jobs))) = unwrap(&frames) {
            checker.jobs_packets += 1;
            self.carried.extend(ids(&jobs));
            let credit = self.credit.entry(channel).or_default();
            credit.used += jobs.len();
            let within_credit = credit.used <= credit.allowed;
            checker.check(within_credit, || "a sender is over its credit".into());
        }
        let at = now + Duration::from_micros(rng.u64(self.latency.clone()));
        self.enqueue(!from_sender, at, Signal::Packet(frames));
    }

    /// One end has hung up or died.
    pub fn close(&mut self, sending: bool, checker: &mut Checker, now: Instant) {
        self.carried.iter().for_each(|&job| checker.allow_rerun(job));
        self.is_open[usize::from(sending)] = false;
        self.inbound[usize::from(sending)].clear();
        self.enqueue(!sending, now, Signal::Closed);
        self.is_silent = true;
    }

    /// The network breaks it, and both ends are told.
    pub fn cut(&mut self, now: Instant) {
        self.inbound = [(); 2].map(|()| VecDeque::from([(now, Signal::Closed)]));
        self.is_silent = true;
    }

    pub fn is_over(&self) -> bool {
        self.is_open == [false; 2] && self.inbound.iter().all(VecDeque::is_empty)
    }

    fn enqueue(&mut self, to_sender: bool, at: Instant, signal: Signal) {
        if !self.is_silent {
            self.inbound[usize::from(to_sender)].push_back((at, signal));
        }
    }
}

/// How many jobs a channel may have carried, and has.
#[derive(Default)]
struct Credit {
    allowed: u64,
    used: u64,
}

/// A packet with the number of its channel.
fn unwrap(frames: &Frames) -> Option<(u64, Packet)> {
    Some(match Packet::decode(frames.clone()).ok()? {
        Packet::OnChannel(channel, packet) => (channel, *packet),
        packet => (0, packet),
    })
}
