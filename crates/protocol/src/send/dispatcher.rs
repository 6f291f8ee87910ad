//! Deals jobs to the receivers that have credit, and gives back every job's outcome.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::completion::{self, Completion};
use super::pacer::Pacer;
use super::parking::Parking;
use super::placement::{self, Placement, Share, Suspects};
use super::producers::AnnouncedProducers;
use super::receiver::{Demand, Receiver};
use super::receivers::Receivers;
use crate::output::OutputRoutes;
use crate::sessions::SessionEvent;
use crate::transfer::Transfers;
use crate::{
    Capacity, Event, Extensions, Hello, Jobs, LinkId, Load, Outcome, OutputPiece, Packet,
    ProducerState, ProtocolError, Room, Sessions, Ticket, Transfer, Verdict, Workers,
};

/// A receiver's first credit follows its greeting. One that has given none after this long is busy.
const FIRST_CREDIT_WITHIN: Duration = Duration::from_secs(1);

/// The sending side of a tool. It has no queue and never retries, so by itself it serves a device
/// that only relays. An [`Owner`](crate::Owner) adds the queue and the retries.
pub struct Dispatcher {
    sessions: Sessions,
    receivers: Receivers,
    parking: Parking,
    producers: AnnouncedProducers,
    completion: Completion,
    /// No job goes out until this many receivers are there; 0 once they have been.
    wait_for: u64,
    /// Those receivers then have until this time to give credit, so that none misses its turns.
    awaits_credit_until: Option<Instant>,
    mark: Load,
    held: Load,
    /// Whether a block may have to be sent again from here. A relay forgets its bytes.
    pub(super) keeps_blocks: bool,
    /// An owner's `--interval`. It is here because a parked job must use none until it is sent.
    pub(super) pacer: Option<Pacer>,
    output: OutputRoutes,
    /// Only a run has them.
    transfers: Option<Transfers>,
    outcomes: VecDeque<Outcome>,
    workers: Workers,
    upstream_has_backlog: bool,
}

impl Dispatcher {
    /// `mark` is the most that the tool may hold, and `wait_for` how many receivers must be there
    /// before the first job goes out.
    pub fn new(me: Hello, mark: Load, wait_for: u64, now: Instant) -> Self {
        Self {
            sessions: Sessions::new(me, now),
            receivers: Receivers::default(),
            parking: Parking::default(),
            producers: AnnouncedProducers::default(),
            completion: Completion::default(),
            wait_for,
            awaits_credit_until: None,
            mark,
            held: Load::ZERO,
            keeps_blocks: false,
            pacer: None,
            output: OutputRoutes::default(),
            transfers: None,
            outcomes: VecDeque::new(),
            workers: Workers::default(),
            upstream_has_backlog: false,
        }
    }

    /// Lets the receivers open transfers. The caller must then read `next_transfer`.
    pub fn allow_transfers(&mut self) {
        self.transfers = Some(Transfers::default());
    }

    /// Where the caller puts the packets that arrive, and finds those to send.
    pub fn sessions(&mut self) -> &mut Sessions {
        &mut self.sessions
    }

    /// Acts on the packets that have arrived and on the time, and deals parked jobs that can go.
    pub fn advance(&mut self, now: Instant) {
        self.read_sessions(now);
        self.deal_parked(Suspects::Apart);
    }

    pub(super) fn read_sessions(&mut self, now: Instant) {
        self.pacer.iter_mut().for_each(|pacer| pacer.advance(now));
        self.sessions.advance(now);
        while let Some((link, event)) = self.sessions.next_event() {
            if let Err(error) = self.handle_session_event(link, event, now) {
                self.sessions.reject(link, &error);
            }
        }
        if let Some(transfers) = &mut self.transfers {
            transfers.end_unless(|Ticket { lane, index }| {
                self.receivers.get(lane).is_some_and(|it| it.in_flight.find(index).is_some())
            });
        }
        self.completion.advance(&self.receivers, &mut self.sessions, now);
        self.receivers.end_backoffs(now);
        self.awaits_credit_until.take_if(|until| now >= *until || self.receivers.are_all_free());
    }

    /// Gives back the parked jobs as outcomes.
    pub(super) fn return_parked(&mut self) {
        for job in self.parking.take_all() {
            self.complete(job.ended(Verdict::Returned));
        }
    }

    /// Ends the parked jobs of this run whose ticket index is below `before` as dropped.
    pub(super) fn cancel_parked(&mut self, run: u64, before: u64) {
        for job in self.parking.take_cancelled(run, before) {
            self.complete(job.ended(Verdict::Dropped));
        }
    }

    /// Asks the receivers that hold jobs of this run to end them.
    fn kill(&mut self, run: u64) {
        for job in self.parking.take_cancelled(run, u64::MAX) {
            self.complete(job.ended(Verdict::Returned));
        }
        for (link, receiver) in self.receivers.all() {
            match receiver.in_flight.batches().any(|jobs| jobs.id.run == run) {
                false => {}
                true if receiver.extensions.contains(Extensions::KILL) => {
                    self.sessions.send(link, &Packet::Kill(run));
                }
                true => {
                    log::warn!("{} cannot end a running job, so its jobs go on", receiver.peer.name)
                }
            }
        }
    }

    /// Whether this producer has ended, and no spool has confirmed that yet.
    pub fn awaits_completion(&self) -> bool {
        self.completion.ask_at.is_some()
    }

    /// For a relay: the next run that a spool has recorded as complete.
    pub fn next_completed(&mut self) -> Option<u64> {
        self.completion.confirmed.pop_front()
    }

    /// The jobs that receivers have been sent, and have not reported on.
    pub(super) fn in_flight(&self) -> impl Iterator<Item = &Jobs> {
        self.receivers.all().flat_map(|(_, receiver)| receiver.in_flight.batches())
    }

    /// How many jobs of this weight the receivers have credit for.
    pub(super) fn credit_in_jobs(&self, weight: u64) -> u64 {
        let free = self.receivers.free().filter(|_| self.is_open());
        free.map(|(_, receiver)| receiver.credit.available())
            .map(|credit| credit.messages.min(credit.bytes.div_ceil(weight)))
            .fold(0, u64::saturating_add)
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Instant {
        let next_start = self.pacer.as_ref().and_then(Pacer::deadline);
        let waits = [
            self.receivers.next_backoff_end(),
            self.awaits_credit_until,
            next_start,
            self.completion.ask_at,
        ];
        waits.into_iter().flatten().fold(self.sessions.deadline(), Instant::min)
    }

    /// Takes as many jobs off the front of `jobs` as there is credit for, and sends them.
    pub(super) fn deal(&mut self, jobs: &mut Jobs) {
        self.held += jobs.batch.load();
        let share =
            if self.pacer.is_some() { Share::ONE } else { Share::of(jobs, &self.receivers) };
        while !jobs.is_empty() && self.has_credit_for(jobs) {
            self.send_or_park(jobs, share, Suspects::Apart);
            // Nothing is dealt while the parking is full, so without this a free worker would wait
            // for the next heartbeat.
            if self.parking.is_full() {
                self.deal_parked(Suspects::Together);
            }
        }
        self.held -= jobs.batch.load();
    }

    /// Deals what it can, and returns the rest as an outcome.
    pub fn relay(&mut self, mut jobs: Jobs) {
        self.deal(&mut jobs);
        if self.may_wait_here(&jobs)
            && let Some(job) = jobs.take_first(1)
        {
            self.held += job.batch.load();
            self.parking.park(job);
        }
        if !jobs.is_empty() {
            self.outcomes.push_back(jobs.ended(Verdict::Returned));
        }
    }

    /// The next piece of a running job's output. Read these before the outcomes.
    pub fn next_piece(&mut self) -> Option<OutputPiece> {
        self.output.next_piece()
    }

    /// The next part of a transfer. An attempt's last is an abort, whatever its outcome.
    pub fn next_transfer(&mut self) -> Option<Transfer> {
        self.transfers.as_mut()?.arrived.pop_front()
    }

    /// The next outcome, of any kind, of jobs that were dealt.
    pub fn next_outcome(&mut self) -> Option<Outcome> {
        let outcome = self.outcomes.pop_front()?;
        self.pacer.iter_mut().for_each(|pacer| pacer.record_outcome(&outcome));
        Some(outcome)
    }

    /// How many jobs the interval lets go now.
    pub(super) fn allowed(&self) -> u64 {
        self.pacer.as_ref().map_or(u64::MAX, Pacer::allowed)
    }

    /// Whether `deal` would take one of these jobs now.
    pub(super) fn has_credit_for(&self, jobs: &Jobs) -> bool {
        self.is_open() && self.allowed() > 0 && self.receivers.count_free_for(jobs) > 0
    }

    /// How much `deal` would take now, within the mark.
    pub fn room(&self) -> Room {
        Room::under(self.mark, self.held()).at_most(self.credit().messages)
    }

    /// What a relay can promise upstream: the credit that it has been given itself.
    pub fn capacity(&self) -> Capacity {
        let in_line = || if self.has_place_in_line() { Load::of_one(0) } else { Load::ZERO };
        Capacity {
            credit: self.usable_credit(),
            confirmed: self
                .is_mixed()
                .then(|| self.receivers.credit(|kind| kind.can_confirm) + in_line()),
            for_blocks: self.receivers.block_credit(),
            extensions: self.extensions(),
            workers: Some(self.workers.clone()),
            dealt: 0,
        }
    }

    /// The extensions that a tool can offer its senders, if it passes their jobs on through this.
    pub fn extensions(&self) -> Extensions {
        let mut extensions = Extensions::all();
        extensions.set(Extensions::COMPLETION, !self.completion.is_unsupported);
        extensions.set(Extensions::BLOCKS, self.receivers.take_blocks());
        extensions
    }

    /// For a relay: takes note of what has changed upstream.
    pub fn handle_event(&mut self, event: Event) {
        match event {
            Event::Backlog(has_backlog) => self.upstream_has_backlog = has_backlog,
            Event::Closing(_) => self.upstream_has_backlog = false,
            Event::Producer(id, state) => {
                // A producer may have stopped dealing. The jobs that are still wanted come again.
                if state == ProducerState::Lost {
                    self.return_parked();
                }
                self.announce(id, state);
            }
            Event::OutputCredit(job, more) => {
                if let Some((link, packet)) = self.output.add_credit(job, more) {
                    self.sessions.send(link, &packet);
                }
            }
            Event::Transfer(attempt, part)
                if self.transfers.as_ref().is_some_and(|it| it.is_open(attempt)) =>
            {
                self.sessions.send(attempt.lane, &Packet::Transfer { job: attempt.index, part });
            }
            Event::Kill(run) => self.kill(run),
            Event::Complete(run) => completion::ask(run, &self.receivers, &mut self.sessions),
            Event::SenderLeft(lane) => {
                for job in self.parking.take_from(lane) {
                    self.complete(job.ended(Verdict::Returned));
                }
            }
            _ => {}
        }
    }

    /// For a relay, at the end of a turn: tells the receivers whether jobs wait for their credit.
    pub fn request_credit(&mut self) {
        self.end_turn(false);
    }

    /// Tells all present and future receivers that a producer is active, has ended or was lost.
    pub fn announce(&mut self, producer: u64, state: ProducerState) {
        // A device with `--until-done` would leave on this news, so a spool's answer comes first.
        let is_own_end = (producer, state) == (self.sessions.me().id, ProducerState::Ended);
        if is_own_end && self.completion.begin(self.sessions.now()) {
            return;
        }
        let links = self.receivers.all().map(|(link, _)| link);
        self.producers.announce((producer, state), links, &mut self.sessions);
    }

    /// Begins to close every session in an orderly way.
    pub fn leave(&mut self) {
        self.sessions.leave();
    }

    /// Whether it holds no job, and knows of no active producer.
    pub fn is_idle(&self) -> bool {
        self.held == Load::ZERO && !self.producers.has_active()
    }

    /// How many receivers are connected.
    pub fn receivers(&self) -> u64 {
        self.receivers.all().len() as u64
    }

    /// For tests: whether the sums and sets that it keeps of its receivers match a recount.
    pub fn is_consistent(&self) -> bool {
        self.receivers.index_matches_recount()
    }

    /// The `wait_for` that it was given, until that many receivers have been there.
    pub fn waits_for(&self) -> Option<u64> {
        Some(self.wait_for).filter(|&wanted| wanted > 0)
    }

    /// The workers that its jobs can reach.
    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    /// The most that the tool may hold.
    pub fn mark(&self) -> Load {
        self.mark
    }

    /// The jobs that have been dealt and have no outcome yet. A block that a receiver has weighs
    /// nothing, or a few would fill the mark and leave the other slots idle. Credit bounds those.
    pub fn held(&self) -> Load {
        self.held - Load::new(0, self.receivers.block_bytes())
    }

    /// `has_queue` says that the owner has jobs waiting.
    pub(super) fn end_turn(&mut self, has_queue: bool) {
        // Suspects are kept apart only while other jobs can fill the slots.
        let others_can_go = self.is_open() && (has_queue || self.is_fetching());
        if self.parking.has_suspects() && !others_can_go {
            self.deal_parked(Suspects::Together);
        }
        self.report_backlog(has_queue);
    }

    /// Whether the credit that this relay passes on will fetch jobs from upstream.
    fn is_fetching(&self) -> bool {
        self.upstream_has_backlog && !self.usable_credit().is_spent()
    }

    /// Tells each receiver whether to set credit aside for us.
    fn report_backlog(&mut self, has_queue: bool) {
        let backlog = has_queue || self.upstream_has_backlog || !self.parking.is_empty();
        let demand = match (self.is_fetching(), backlog) {
            (true, _) => Demand::Fetching,
            (false, true) => Demand::Backlog,
            (false, false) => Demand::None,
        };
        while let Some((link, want)) = self.receivers.next_want(demand) {
            self.sessions.send(link, &Packet::Want(want));
        }
    }

    fn handle_session_event(
        &mut self,
        link: LinkId,
        event: SessionEvent,
        now: Instant,
    ) -> Result<(), ProtocolError> {
        match (event, self.receivers.get(link)) {
            (SessionEvent::Received(Packet::Report(report)), Some(receiver)) => {
                let supported = receiver.extensions;
                let on_outcome = |outcome: Outcome| {
                    self.completion.record_outcome(&outcome, supported);
                    self.held -= outcome.jobs.batch.load();
                    self.output.finish(outcome, &mut self.outcomes);
                };
                let handle = |it: &mut Receiver| it.handle_report(report, now, on_outcome);
                return self.receivers.update(link, handle).unwrap_or(Ok(()));
            }
            (SessionEvent::Received(Packet::Output { job, stream, bytes }), Some(receiver)) => {
                let found = receiver.in_flight.find(job);
                let found =
                    found.ok_or(ProtocolError::Bad("output of a job that it does not hold"))?;
                return self.output.receive((link, job), found, stream, bytes);
            }
            (SessionEvent::Received(Packet::Transfer { job, part }), Some(receiver)) => {
                let transfers = self.transfers.as_mut();
                let transfers =
                    transfers.ok_or(ProtocolError::Bad("files that nobody asked for"))?;
                let attempt = Ticket { lane: link, index: job };
                if let Some(part) = transfers.receive(attempt, part, receiver.in_flight.find(job)) {
                    self.sessions.send(link, &Packet::Transfer { job, part });
                }
                return Ok(());
            }
            (SessionEvent::Received(Packet::Complete(run)), _) => {
                if run != self.sessions.me().id {
                    self.completion.confirmed.push_back(run);
                } else if self.completion.ask_at.take().is_some() {
                    self.announce(run, ProducerState::Ended);
                }
            }
            (SessionEvent::Received(Packet::Extensions(extensions, _)), Some(_)) => {
                self.receivers.update(link, |receiver| receiver.extensions = extensions);
            }
            (SessionEvent::Received(Packet::Workers(workers)), Some(_)) => {
                self.receivers.update(link, |receiver| receiver.workers = workers);
            }
            (SessionEvent::Received(_), _) => {
                return Err(ProtocolError::Bad("a message that only senders send"));
            }
            (SessionEvent::Joined(peer, ..), _) => {
                self.producers.announce_to_new(link, peer.age, &mut self.sessions);
                self.receivers.insert(link, Receiver::new(peer));
                if self.receivers() >= self.wait_for && std::mem::take(&mut self.wait_for) > 1 {
                    self.awaits_credit_until = Some(now + FIRST_CREDIT_WITHIN);
                }
            }
            (SessionEvent::Left(departure), _) => {
                let receiver = self.receivers.remove(link);
                let is_leaving = self.sessions.is_leaving();
                for outcome in receiver.into_iter().flat_map(|it| it.abandon(departure, is_leaving))
                {
                    self.complete(outcome);
                }
            }
        }
        self.workers = self.receivers.workers();
        Ok(())
    }

    pub(super) fn deal_parked(&mut self, suspects: Suspects) {
        if self.allowed() == 0 {
            return;
        }
        self.parking.relax_first_if_full(&self.receivers);
        self.receivers.end_draining();
        for mut job in self.parking.take_all() {
            match self.has_worker_for(&job) {
                false => self.complete(job.ended(Verdict::Returned)),
                true => self.send_or_park(&mut job, Share::ONE, suspects),
            }
        }
    }

    /// Sends one batch of at most `share` jobs, or else parks or fails the first job.
    fn send_or_park(&mut self, jobs: &mut Jobs, share: Share, suspects: Suspects) {
        let placement = placement::choose(jobs, &self.receivers, suspects);
        if let Placement::Drain(link) = placement {
            self.receivers.drain(link);
        }
        if let Placement::To(link) = placement
            && self.allowed() > 0
            && let Some(receiver) = self.receivers.get(link)
            && let Some(mut batch) = placement::cut_batch(jobs, share, receiver)
        {
            self.pacer.iter_mut().for_each(|pacer| pacer.stamp(&mut batch));
            let extensions = batch.extensions & receiver.extensions;
            self.sessions.send(link, &Packet::Jobs(Jobs { extensions, ..batch.clone() }));
            let sent = batch.batch.load();
            if !self.keeps_blocks {
                batch.batch.empty_block();
                self.held -= sent - batch.batch.load();
            }
            self.receivers.update(link, |receiver| receiver.record_sent(batch, sent));
            self.receivers.last_served = link;
        } else if let Some(job) = jobs.take_first(1) {
            if let Placement::TooLarge = placement {
                let size = job.batch.first().size();
                let reason = format!("its {size} bytes are over every receiver's --max-size");
                self.complete(job.ended(Verdict::Failed(reason)));
            } else {
                self.parking.park(job);
            }
        }
    }

    fn complete(&mut self, outcome: Outcome) {
        self.held -= outcome.jobs.batch.load();
        self.output.finish(outcome, &mut self.outcomes);
    }

    pub(super) fn has_worker_for(&self, jobs: &Jobs) -> bool {
        self.receivers.any(|kind| kind.has_worker_for(jobs))
    }

    /// Whether a relay parks the first of these jobs, for which it has no credit. A block that went
    /// back would come again on the credit of a worker that takes none.
    fn may_wait_here(&self, jobs: &Jobs) -> bool {
        let awaits_its_kind = jobs.batch.starts_with_block()
            && self.is_open()
            && self.receivers.block_credit().is_some();
        (awaits_its_kind || (jobs.needs_outcome && self.has_place_in_line()))
            && self.has_worker_for(jobs)
    }

    /// Whether jobs can reach both standard receivers and others.
    fn is_mixed(&self) -> bool {
        self.workers.can_confirm() && self.receivers.any(|kind| kind.has_standard_receiver)
    }

    /// Standard receivers keep other jobs flowing through a relay, and those would take each slot
    /// the moment that it is free. So one job that needs an outcome may wait here for the next.
    fn has_place_in_line(&self) -> bool {
        self.is_open() && self.is_mixed() && !self.parking.has_job_that_needs_outcome()
    }

    fn is_open(&self) -> bool {
        self.wait_for == 0 && self.awaits_credit_until.is_none() && !self.parking.is_full()
    }

    fn credit(&self) -> Load {
        if self.is_open() { self.receivers.credit(|_| true) } else { Load::ZERO }
    }

    /// As much of the credit as fits under the mark.
    fn usable_credit(&self) -> Load {
        self.credit().min(self.room().free())
    }
}
