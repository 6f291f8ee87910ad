//! Takes jobs from senders, shares credit among them, and reports outcomes.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::round_trip::RoundTrip;
use super::sender::Sender;
use crate::output::cost;
use crate::sessions::{SessionEvent, round_robin};
use crate::{
    Capacity, Event, Hello, Jobs, LARGEST_PIECE, LinkId, Load, Outcome, OutputPiece, Packet,
    Producers, ProtocolError, Queue, Room, Sessions, Ticket, Transfer, Verdict,
};

/// How long a producer whose own connection closed has to make a new one.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);

/// The receiving side of a tool. It has no queue: jobs that the tool has not taken by the end of a
/// turn are returned to their senders.
pub struct Intake {
    sessions: Sessions,
    senders: BTreeMap<LinkId, Sender>,
    last_served: LinkId,
    arrived: Queue,
    last_credit: [Load; 3],
    round_trip: RoundTrip,
    producers: Producers,
    events: VecDeque<Event>,
    /// What `poll_event` has last said of these.
    told_round_trip: Duration,
    told_backlog: bool,
}

impl Intake {
    /// `me` is how it introduces itself to senders.
    pub fn new(me: Hello, now: Instant) -> Self {
        Self {
            sessions: Sessions::new(me, now),
            senders: BTreeMap::new(),
            last_served: 0,
            arrived: Queue::default(),
            last_credit: [Load::ZERO; 3],
            round_trip: RoundTrip::default(),
            producers: Producers::default(),
            events: VecDeque::new(),
            told_round_trip: Duration::ZERO,
            told_backlog: false,
        }
    }

    /// Where the caller puts the packets that arrive, and finds those to send.
    pub fn sessions(&mut self) -> &mut Sessions {
        &mut self.sessions
    }

    /// The producers upstream.
    pub fn producers(&self) -> &Producers {
        &self.producers
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Instant {
        self.round_trip.deadline().into_iter().fold(self.sessions.deadline(), Instant::min)
    }

    /// Acts on the packets that have arrived, and on the time.
    pub fn advance(&mut self, now: Instant) {
        self.sessions.advance(now);
        while let Some((id, event)) = self.sessions.next_event() {
            if let Err(error) = self.handle_session_event(id, event, now) {
                self.sessions.reject(id, &error);
            }
        }
        self.producers.advance(now);
        self.time_wait();
    }

    fn time_wait(&mut self) {
        let since = self.senders.values().filter_map(|sender| sender.probe.awaited_since());
        self.round_trip.record_wait(since.min(), self.sessions.now());
    }

    /// The next jobs that have arrived, as far as they fit `room`.
    pub fn take(&mut self, room: Room) -> Option<Jobs> {
        self.arrived.take(room)
    }

    /// Sends a piece of a job's output. If the sender has gone, the piece is dropped and the job
    /// gets its credit back, so that it can end.
    pub fn send_output(&mut self, OutputPiece { job, stream, bytes, .. }: OutputPiece) {
        let Ticket { lane, index } = job.ticket;
        match self.senders.get_mut(&lane) {
            Some(sender) => {
                sender.with_pieces.insert(index);
                self.sessions.send(lane, &Packet::Output { job: index, stream, bytes });
            }
            None => self.events.push_back(Event::OutputCredit(job.ticket, cost(&bytes))),
        }
    }

    /// Sends a part of a transfer, unless the sender has gone.
    pub fn send_transfer(&mut self, Transfer { attempt, part, .. }: Transfer) {
        if self.senders.contains_key(&attempt.lane) {
            self.sessions.send(attempt.lane, &Packet::Transfer { job: attempt.index, part });
        }
    }

    /// Answers [`Event::Complete`]. A sender ignores the answers about other runs.
    pub fn confirm_completion(&mut self, run: u64) {
        for (&id, _) in self.senders.iter().filter(|(_, sender)| sender.awaits_completion) {
            self.sessions.send(id, &Packet::Complete(run));
        }
    }

    /// Notes an outcome for the next report. If the sender has gone, it will deal the job again.
    pub fn settle(&mut self, mut outcome: Outcome) {
        if outcome.detail.worker == 0 {
            outcome.detail.worker = self.sessions.me().id;
            outcome.detail.worker_name = self.sessions.me().name.clone();
        }
        let mut sender = self.senders.get_mut(&outcome.jobs.ticket.lane);
        match sender.as_mut().filter(|sender| sender.would_repeat_in_vain(&outcome)) {
            Some(sender) => sender.refused = true,
            // The outcome has made room, so senders whose jobs were refused may try again.
            None => self.last_credit = [Load::ZERO; 3],
        }
        if let Some(sender) = sender {
            sender.add_outcome(outcome);
        }
    }

    /// The next thing that has changed upstream.
    pub fn poll_event(&mut self) -> Option<Event> {
        if let Some((id, state)) = self.producers.next_change() {
            return Some(Event::Producer(id, state));
        }
        if let Some(event) = self.events.pop_front() {
            return Some(event);
        }
        let round_trip = self.round_trip.get();
        if std::mem::replace(&mut self.told_round_trip, round_trip) != round_trip {
            return Some(Event::RoundTrip(round_trip));
        }
        let backlog = self.senders.values().any(|sender| sender.has_backlog);
        (std::mem::replace(&mut self.told_backlog, backlog) != backlog)
            .then_some(Event::Backlog(backlog))
    }

    /// Ends a turn: returns the jobs that were not taken, and sends outcomes and new credit.
    pub fn send_reports(&mut self, capacity: Capacity) {
        let Capacity { credit, confirmed, for_blocks, extensions, workers, .. } = capacity;
        let limits @ [_, confirmed, for_blocks] =
            [None, confirmed, for_blocks].map(|limit| limit.map_or(credit, |it| it.min(credit)));
        if std::mem::replace(&mut self.last_credit, limits) != limits {
            self.senders.values_mut().for_each(|sender| sender.refused = false);
        }
        for jobs in self.arrived.drain() {
            if let Some(sender) = self.senders.get_mut(&jobs.ticket.lane) {
                sender.refused = true;
                sender.add_outcome(jobs.ended(Verdict::Returned));
            }
        }
        let mut shares = self.share_out(limits);
        let waiting = self.senders.values().filter(|sender| sender.has_backlog && !sender.refused);
        let first_rank = waiting.map(|sender| sender.place.rank).min().unwrap_or(u16::MAX);
        for (&id, sender) in &mut self.senders {
            if std::mem::replace(&mut sender.told_extensions, extensions) != extensions
                && sender.peer.is_extensible
                && self.sessions.me().is_extensible
            {
                self.sessions.send(id, &Packet::Extensions(extensions, Vec::new()));
            }
            if let Some(workers) =
                workers.as_ref().filter(|&workers| sender.told_workers.as_ref() != Some(workers))
            {
                self.sessions.send(id, &Packet::Workers(workers.clone()));
                sender.told_workers = Some(workers.clone());
            }
            let credit = if sender.needs_outcomes { confirmed } else { credit };
            let credit = if sender.sends_blocks { credit.min(for_blocks) } else { credit };
            // Less credit is not worth a packet, as a job that does not fit is simply returned.
            let (grant, has_grown) = match shares.remove(&id) {
                _ if sender.refused || credit.is_spent() => (Load::ZERO, false),
                Some(share) => (sender.granted.min(credit) + share, true),
                None if sender.has_backlog => (sender.granted.min(credit), false),
                None if sender.place.rank > first_rank => (Load::ZERO, false),
                None => (credit, is_less_than_half(sender.granted, credit)),
            };
            if has_grown || sender.has_outcomes() {
                sender.report(grant, self.sessions.now(), |packet| self.sessions.send(id, &packet));
            }
        }
        self.time_wait();
    }

    /// Tells each sender exactly what has arrived and what became of it, and then sends `BYE`.
    pub fn leave(&mut self) {
        self.send_reports(Capacity::window(Room::NONE, Load::ZERO));
        for (&id, sender) in &mut self.senders {
            sender
                .report(Load::ZERO, self.sessions.now(), |packet| self.sessions.send(id, &packet));
        }
        self.sessions.leave();
    }

    /// Senders with a backlog get the free credit in turn, so that none is stuck behind another.
    /// Each of the others is offered all of it, as they seldom send at the same moment. A
    /// later queue gets only what the earlier ones leave.
    fn share_out(&mut self, [credit, confirmed, for_blocks]: [Load; 3]) -> BTreeMap<LinkId, Load> {
        let waiting = round_robin(&self.senders, self.last_served);
        let mut waiting: Vec<_> =
            waiting.filter(|(_, sender)| sender.has_backlog && !sender.refused).collect();
        waiting.sort_by_key(|(_, sender)| sender.place.rank);
        let mut free = waiting.iter().fold(credit, |free, (_, sender)| free - sender.granted);
        let needy = waiting.iter().filter(|(_, sender)| sender.needs_outcomes);
        let mut free_confirmed = needy.fold(confirmed, |free, (_, sender)| free - sender.granted);
        let mut shares = BTreeMap::new();
        for (served, &(id, sender)) in waiting.iter().enumerate() {
            let unserved = waiting[served..]
                .partition_point(|(_, it)| it.place.rank == sender.place.rank)
                as u64;
            let mut share =
                Load::new(free.messages.div_ceil(unserved), free.bytes.div_ceil(unserved));
            if sender.sends_blocks {
                share = share.min(for_blocks - sender.granted);
            }
            if sender.needs_outcomes {
                share = share.min(free_confirmed);
                free_confirmed -= share;
            }
            // A sender that holds all the bytes may still need more jobs.
            if share.messages == 0 || (sender.granted + share).is_spent() {
                continue;
            }
            free -= share;
            shares.insert(id, share);
            self.last_served = id;
        }
        shares
    }

    fn handle_session_event(
        &mut self,
        id: LinkId,
        event: SessionEvent,
        now: Instant,
    ) -> Result<(), ProtocolError> {
        match (event, self.senders.get_mut(&id)) {
            (SessionEvent::Received(Packet::Jobs(jobs)), Some(sender)) => {
                if jobs.batch.count_within(self.sessions.me().max_size) < jobs.len() {
                    return Err(ProtocolError::Bad("a job that is over --max-size"));
                }
                sender.needs_outcomes = jobs.needs_outcome;
                sender.sends_blocks = jobs.batch.starts_with_block();
                let index = sender.count_arrival(jobs.batch.load());
                if let Some(sample) = sender.probe.record_arrival(index + jobs.len(), now) {
                    self.round_trip.record(sample);
                }
                let ticket = Ticket { lane: id, index };
                let place = sender.place.clone();
                let sender = jobs.sender.clone().or_else(|| Some(sender.label.clone()));
                self.arrived.push_by_rank(Jobs { ticket, sender, place, ..jobs });
            }
            (SessionEvent::Received(Packet::Want(wants)), Some(sender)) => {
                sender.set_backlog(wants)
            }
            (SessionEvent::Received(Packet::Producer(producer, state)), _) => {
                self.producers.handle_announcement(id, producer, state)?;
            }
            (SessionEvent::Received(Packet::OutputCredit { job, more }), Some(sender)) => {
                // The credit may have crossed the job's outcome.
                if sender.with_pieces.contains(&job) {
                    let ticket = Ticket { lane: id, index: job };
                    self.events.push_back(Event::OutputCredit(ticket, more));
                }
            }
            (SessionEvent::Received(Packet::Transfer { job, part }), _) => {
                self.events.push_back(Event::Transfer(Ticket { lane: id, index: job }, part));
            }
            (SessionEvent::Received(Packet::Kill(run)), _) => {
                for jobs in self.arrived.take_cancelled(run, u64::MAX) {
                    self.settle(jobs.ended(Verdict::Returned));
                }
                self.events.push_back(Event::Kill(run));
            }
            (SessionEvent::Received(Packet::Complete(run)), Some(sender)) => {
                sender.awaits_completion = true;
                self.events.push_back(Event::Complete(run));
            }
            // Each job says which extensions it uses.
            (SessionEvent::Received(Packet::Extensions(..)), _) => {}
            (SessionEvent::Received(_), _) => {
                return Err(ProtocolError::Bad("a message that only receivers send"));
            }
            (SessionEvent::Joined(peer, greeting, place), _) => {
                greeting.into_iter().for_each(|time| self.round_trip.record_greeting(time));
                self.senders.insert(id, Sender::new(peer, place));
            }
            (SessionEvent::Left(_), _) => self.remove_sender(id, now),
        }
        Ok(())
    }

    fn remove_sender(&mut self, id: LinkId, now: Instant) {
        let Some(sender) = self.senders.remove(&id) else { return };
        // Its jobs may be waiting for credit that will never come. This covers any overdraft.
        let release = |&index| Event::OutputCredit(Ticket { lane: id, index }, 2 * LARGEST_PIECE);
        self.events.extend(sender.with_pieces.iter().map(release));
        // A producer behind a device cannot be announced again until that device has restarted,
        // which takes longer than a reconnect.
        let timeout = self.sessions.me().timeout;
        let grace = |producer| if producer == sender.peer.id { RECONNECT_GRACE } else { timeout };
        self.producers.lose_link(id, grace, now);
        for jobs in self.arrived.drain().filter(|jobs| jobs.ticket.lane != id) {
            self.arrived.push(jobs);
        }
        self.events.push_back(Event::SenderLeft(id));
    }
}

fn is_less_than_half(part: Load, whole: Load) -> bool {
    part.messages < whole.messages.div_ceil(2) || part.bytes < whole.bytes.div_ceil(2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sessions::FIRST_LOCAL_LINK as LINK;
    use crate::{Batch, Block, Extensions, JobId, Layout, Role};

    /// Ends a turn of a device with these extensions, and returns whether the sender got credit.
    fn grants(intake: &mut Intake, slots: u64, extensions: Extensions) -> bool {
        let room = Room::UNLIMITED.at_most(slots);
        intake.send_reports(Capacity { extensions, ..Capacity::window(room, Load::ZERO) });
        let packets = Vec::from_iter(std::iter::from_fn(|| intake.sessions.next_local()));
        packets.iter().any(|(_, it)| matches!(it, Packet::Report(it) if !it.credit.is_spent()))
    }

    #[test]
    fn a_sender_that_knows_no_extensions_cannot_repeat_a_block_that_no_worker_takes() {
        let hello = |role, is_extensible| Hello {
            role,
            id: role as u64,
            name: String::new(),
            max_size: 100,
            timeout: Duration::from_secs(10),
            age: Duration::ZERO,
            is_extensible,
        };
        let now = Instant::now();
        let mut intake = Intake::new(hello(Role::Device, true), now);
        intake.sessions.receive_packet(LINK, Ok(Packet::Hello(hello(Role::Sender, false))), now);
        intake.advance(now);
        assert!(grants(&mut intake, 1, Extensions::empty()));

        let block = Batch::parse(Block::header(b"name", 0).into(), Layout::Framed).unwrap();
        let packet = Packet::Jobs(Jobs::new(block, JobId::first_of(1)));
        intake.sessions.receive_packet(LINK, Ok(packet), now);
        intake.advance(now);
        let block = intake.take(Room::UNLIMITED).unwrap();
        intake.settle(block.ended(Verdict::Returned));
        assert!(!grants(&mut intake, 1, Extensions::empty()));
        assert!(!grants(&mut intake, 1, Extensions::empty()));
        assert!(grants(&mut intake, 2, Extensions::all()));
    }
}
