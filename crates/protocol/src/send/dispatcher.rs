//! Deals jobs to the receivers that have credit, and gives back every job's outcome.
//!
//! It has no queue and never retries, so by itself it is the sending half of a relaying device.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use fanpipe_message::{Jobs, Load, Outcome, Room, Verdict};

use super::link::Link;
use super::roster::Roster;
use crate::packet::LARGEST_CREW;
use crate::sessions::Event;
use crate::{Crew, Fault, Hello, LinkId, News, Offer, Packet, Sessions, Standing, in_turn};

/// Intake pauses while this many jobs wait for a particular receiver.
const MOST_PARKED: usize = 256;

/// A smaller batch is shared among all free receivers. A larger one is part of a stream, whose
/// batches take turns whole.
const WORTH_KEEPING_WHOLE: usize = 64 * 1024;

pub struct Dispatcher {
    sessions: Sessions,
    links: BTreeMap<LinkId, Link>,
    last_served: LinkId,
    /// No job goes out until this many receivers are there; 0 once they have been.
    wait_for: u64,
    /// Single jobs that suit none of the free receivers.
    parked: Vec<Jobs>,
    mark: Load,
    held: Load,
    outcomes: VecDeque<Outcome>,
    roster: Roster,
    crew: Crew,
    now: Instant,
}

impl Dispatcher {
    pub fn new(me: Hello, mark: Load, wait_for: u64, now: Instant) -> Self {
        Self {
            sessions: Sessions::new(me, now),
            links: BTreeMap::new(),
            last_served: 0,
            wait_for,
            parked: Vec::new(),
            mark,
            held: Load::ZERO,
            outcomes: VecDeque::new(),
            roster: Roster::default(),
            crew: Crew::default(),
            now,
        }
    }

    pub fn sessions(&mut self) -> &mut Sessions {
        &mut self.sessions
    }

    /// Acts on what the sessions have heard, and on the time.
    pub fn advance(&mut self, now: Instant) {
        self.now = now;
        self.sessions.advance(now);
        while let Some((id, event)) = self.sessions.next_event() {
            if let Err(fault) = self.handle(id, event) {
                self.sessions.expel(id, &fault);
            }
        }
        self.end_rests();
        self.relieve_parking();
        for mut job in std::mem::take(&mut self.parked) {
            if self.crew.workers.is_empty() {
                self.give_back(job.ended(Verdict::Returned));
            } else if !self.place(&mut job, 1) {
                self.parked.push(job);
            }
        }
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Instant {
        let rests = self.links.values().filter_map(|link| link.rest_until);
        rests.fold(self.sessions.deadline(), Instant::min)
    }

    /// Takes as many jobs off the front of `jobs` as there is credit for.
    pub fn deal(&mut self, jobs: &mut Jobs) {
        self.held += jobs.batch.load();
        let share = match jobs.len() {
            _ if jobs.history.runs_alone() => 1,
            count @ 2.. if jobs.batch.bytes().len() < WORTH_KEEPING_WHOLE => {
                count.div_ceil(self.free_links().count().max(1) as u64)
            }
            count => count,
        };
        while !jobs.is_empty() && self.has_credit() {
            if !self.place(jobs, share) {
                self.parked.extend(jobs.take_first(1));
            }
        }
        self.held -= jobs.batch.load();
    }

    /// Deals what it can, and returns the rest.
    pub fn relay(&mut self, mut jobs: Jobs) {
        self.deal(&mut jobs);
        if !jobs.is_empty() {
            self.outcomes.push_back(jobs.ended(Verdict::Returned));
        }
    }

    pub fn next_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    pub fn has_credit(&self) -> bool {
        self.is_open() && self.free_links().next().is_some()
    }

    pub fn room(&self) -> Room {
        Room::under(self.mark, self.held).at_most(self.credit().messages)
    }

    /// What a relay can promise upstream: the credit that it has been given itself.
    pub fn offer(&self) -> Offer {
        Offer { credit: self.credit().min(self.room().free()), crew: Some(self.crew.clone()) }
    }

    /// Passes on a relay's news from upstream.
    pub fn hear(&mut self, news: News) {
        for (id, standing) in news.producers {
            self.announce(id, standing);
        }
        let orphans = self.parked.extract_if(.., |job| news.closed.contains(&job.ticket.lane));
        for job in orphans.collect::<Vec<_>>() {
            self.give_back(job.ended(Verdict::Returned));
        }
        self.ask_for_credit(false, news.backlog);
    }

    pub fn announce(&mut self, producer: u64, standing: Standing) {
        self.roster.note(producer, standing, (!self.links.is_empty()).then_some(self.now));
        for &id in self.links.keys() {
            self.sessions.send(id, &Packet::Producer(producer, standing));
        }
    }

    pub fn leave(&mut self) {
        self.sessions.leave();
    }

    pub fn receivers(&self) -> u64 {
        self.links.len() as u64
    }

    /// How many receivers it is still waiting for in all, if it is.
    pub fn waits_for(&self) -> Option<u64> {
        Some(self.wait_for).filter(|&wanted| wanted > 0)
    }

    pub fn crew(&self) -> &Crew {
        &self.crew
    }

    pub fn mark(&self) -> Load {
        self.mark
    }

    /// The jobs that have been dealt and not yet settled.
    pub fn held(&self) -> Load {
        self.held
    }

    /// Tells each receiver whether to set credit aside for us. Jobs may be `waiting` here, or be
    /// `upstream`, from where credit will fetch them.
    pub(super) fn ask_for_credit(&mut self, waiting: bool, upstream: bool) {
        let backlog = waiting || upstream || !self.parked.is_empty();
        let fetching = upstream && !self.offer().credit.is_spent();
        for (&id, link) in &mut self.links {
            let want = match link.credit().is_spent() {
                // Withdrawing can wait until there is credit to go unused.
                true => backlog || link.said_want == Some(true),
                false => fetching && link.is_free(),
            };
            if link.said_want.replace(want) != Some(want) {
                self.sessions.send(id, &Packet::Want(want));
            }
        }
    }

    fn handle(&mut self, id: LinkId, event: Event) -> Result<(), Fault> {
        match (event, self.links.get_mut(&id)) {
            (Event::Said(Packet::Report(report)), Some(link)) => {
                let mut settled = Vec::new();
                let result = link.apply(report, self.now, &mut settled);
                settled.into_iter().for_each(|outcome| self.give_back(outcome));
                return result;
            }
            (Event::Said(Packet::Crew(crew)), Some(link)) => link.crew = crew,
            (Event::Said(_), _) => return Err(Fault::Bad("a message that only senders send")),
            (Event::Joined(peer), _) => {
                for (producer, standing) in self.roster.for_newcomer(peer.age, self.now) {
                    self.sessions.send(id, &Packet::Producer(producer, standing));
                }
                self.links.insert(id, Link::new(peer));
                if self.receivers() >= self.wait_for {
                    self.wait_for = 0;
                }
            }
            (Event::Left(parting), _) => {
                let link = self.links.remove(&id);
                for outcome in link.into_iter().flat_map(|link| link.abandon(parting)) {
                    self.give_back(outcome);
                }
            }
        }
        self.muster();
        Ok(())
    }

    fn muster(&mut self) {
        self.crew.hands_off = self.links.values().any(|link| link.crew.hands_off);
        self.crew.workers.clear();
        for &worker in self.links.values().flat_map(|link| &link.crew.workers) {
            if self.crew.workers.len() < LARGEST_CREW && !self.crew.workers.contains(&worker) {
                self.crew.workers.push(worker);
            }
        }
    }

    /// When no worker is healthy, the jobs are to blame, and nobody rests.
    fn end_rests(&mut self) {
        let any_healthy = self.links.values().any(Link::is_healthy);
        for link in self.links.values_mut() {
            link.rest_until.take_if(|until| !any_healthy || *until <= self.now);
        }
    }

    /// Rather than hold up all fresh jobs, the oldest retry goes back to a worker on which it has
    /// failed, if that one does well with others.
    fn relieve_parking(&mut self) {
        if self.parked.len() >= MOST_PARKED {
            let fit =
                self.links.values().filter(|link| link.is_free() && link.has_succeeded_lately());
            let fit: Vec<_> = fit.flat_map(|link| &link.crew.workers).collect();
            self.parked[0].history.avoid.retain(|worker| !fit.contains(&worker));
        }
    }

    /// Sends one batch of at most `share` jobs, or fails the first job. Returns false if that job
    /// has to wait for a receiver that is busy.
    fn place(&mut self, jobs: &mut Jobs, share: u64) -> bool {
        let size = jobs.batch.first().size();
        // Where there is no other worker, the oldest failure is forgiven first.
        let avoid = &jobs.history.avoid;
        let mut choices = (0..=avoid.len()).map(|forgiven| &avoid[forgiven..]);
        let Some(avoid) =
            choices.find(|avoid| self.links.values().any(|link| link.suits(size, avoid)))
        else {
            let reason = format!("its {size} bytes are over every receiver's --max-size");
            if let Some(job) = jobs.take_first(1) {
                self.give_back(job.ended(Verdict::Failed(reason)));
            }
            return true;
        };

        let suitable = || self.free_links().filter(|(_, link)| link.suits(size, avoid));
        let chosen = match jobs.history.runs_alone() {
            true => suitable().min_by_key(|(_, link)| link.jobs_held()),
            false => suitable().next(),
        };
        let Some((id, batch)) =
            chosen.and_then(|(&id, link)| Some((id, link.cut_batch(jobs, share)?)))
        else {
            return false;
        };
        self.sessions.send(id, &Packet::Jobs(batch.clone()));
        self.links.entry(id).and_modify(|link| link.record_sent(batch));
        self.last_served = id;
        true
    }

    fn give_back(&mut self, outcome: Outcome) {
        self.held -= outcome.jobs.batch.load();
        self.outcomes.push_back(outcome);
    }

    fn is_open(&self) -> bool {
        self.wait_for == 0 && self.parked.len() < MOST_PARKED
    }

    fn credit(&self) -> Load {
        let free = self.free_links().filter(|_| self.is_open());
        free.fold(Load::ZERO, |sum, (_, link)| sum + link.credit())
    }

    fn free_links(&self) -> impl Iterator<Item = (&LinkId, &Link)> {
        in_turn(&self.links, self.last_served).filter(|(_, link)| link.is_free())
    }
}
