//! A producer: the real `Owner`, given numbered jobs.

use std::collections::BTreeSet;
use std::time::Instant;

use fanpipe_protocol::{
    Attempts, Batch, Block, Dispatcher, Event, Extensions, JobId, Jobs, Layout, Load, Outcome,
    Owner, ProducerState, Queue, RetryPolicy, Role, Room, Switchboard, Verdict,
};

use crate::checker::{ids, is_within};
use crate::output::{PIECE_SIZE, Received};
use crate::plan::{Bug, ProducerPlan};
use crate::turn::{Turn, hello};

pub struct Producer {
    pub owner: Owner,
    pub switchboard: Switchboard,
    pub has_ended: bool,
    pub id: u64,
    /// While this is set it grants no credit for output, as when its stdout is blocked.
    pub is_stalled: bool,
    attempts: Attempts<Received>,
    plan: ProducerPlan,
    unread: Queue,
    /// How many jobs have been dealt at least once.
    dealt: u64,
    /// How many jobs are settled with no gap before them, and the positions of later ones.
    pub settled_in_order: u64,
    out_of_order: BTreeSet<u64>,
    /// The jobs with a lower index have been cancelled.
    cancelled_before: u64,
    /// The indexes of the cancelled jobs that receivers still have.
    cancelled_running: BTreeSet<u64>,
}

impl Producer {
    pub fn new(plan: ProducerPlan, id: u64, now: Instant) -> Self {
        let lines: String = (1..=plan.jobs).map(|job| format!("{job}\n")).collect();
        let blocks = lines.lines().flat_map(|name| Block::header(name.as_bytes(), 0));
        let batch = match plan.sends_blocks {
            true => Batch::parse(blocks.collect(), Layout::Framed),
            false => Batch::parse(lines.into(), Layout::Delimited(b'\n')),
        };
        let mut unread = Queue::default();
        unread.push(Jobs {
            needs_outcome: plan.needs_outcomes,
            extensions: if plan.takes_output {
                Extensions::OUTPUT_PIECES
            } else {
                Extensions::empty()
            },
            ..Jobs::new(batch.unwrap(), JobId::first_of(id))
        });
        let mut dispatcher = Dispatcher::new(hello(Role::Sender, id), plan.mark, 0, now);
        dispatcher.announce(id, ProducerState::Active);
        let retries = RetryPolicy {
            tries: plan.tries,
            delay: plan.retry_delay,
            max_failures: plan.max_failures,
        };
        let owner = Owner::new(dispatcher, retries, true).paced(plan.interval);
        let out_of_order = BTreeSet::new();
        Self {
            owner,
            switchboard: Switchboard::new(hello(Role::Sender, id), vec![plan.queue.clone()], now),
            has_ended: false,
            id,
            is_stalled: false,
            attempts: Attempts::new(3 * PIECE_SIZE as u64),
            plan,
            unread,
            dealt: 0,
            settled_in_order: 0,
            out_of_order,
            cancelled_before: 0,
            cancelled_running: BTreeSet::new(),
        }
    }

    /// Whether it has a job that it would deal to an idle worker.
    pub fn has_work(&self) -> bool {
        self.owner.waiting().messages > 0 && !self.is_congested()
    }

    pub fn sends_blocks(&self) -> bool {
        self.plan.sends_blocks
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The indexes of the jobs that receivers have.
    pub fn running(&self) -> BTreeSet<u64> {
        self.owner.running().iter().flat_map(|span| span.first..span.first + span.count).collect()
    }

    /// Cancels the jobs that its owner holds, up to this index.
    pub fn cancel(&mut self, before: u64) {
        self.owner.cancel(self.id, before);
        let read = self.plan.jobs - self.unread.load().messages;
        self.cancelled_before = self.cancelled_before.max(before.min(read));
        self.cancelled_running = self.running();
    }

    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        turn.checker.queues.insert(self.id, self.plan.queue.clone());
        self.owner.advance(turn.now);
        self.check_cancelled(turn);
        self.read_output(turn);
        while let Some(outcome) = self.owner.next_outcome() {
            self.check_output(&outcome, turn);
            if outcome.verdict == Verdict::Returned {
                continue;
            }
            let is_cancelled =
                outcome.jobs.ticket.index + outcome.jobs.len() <= self.cancelled_before;
            let is_right = is_cancelled || outcome.verdict != Verdict::Dropped;
            turn.checker.check(is_right, || "a job was dropped but not cancelled".into());
            turn.checker.settled(&outcome);
            self.out_of_order.extend(ids(&outcome.jobs).map(|id| id.position));
        }
        while self.out_of_order.remove(&(self.settled_in_order + 1)) {
            self.settled_in_order += 1;
        }
        while let Some(jobs) = self.unread.take(self.room().at_most(turn.rng.u64(1..20))) {
            self.owner.put(jobs);
        }
        self.pass_events(turn);
        self.owner.dispatch();
        let is_consistent = self.owner.dispatcher().is_consistent();
        turn.checker.check(is_consistent, || "a producer's index is wrong".into());
        self.check(turn);
        self.check_cancelled(turn);
        self.owner.deadline()
    }

    fn read_output(&mut self, turn: &mut Turn) {
        while let Some(piece) = self.owner.dispatcher_mut().next_piece() {
            self.attempts.receive(&piece).add(&piece);
            turn.checker.pieces += 1;
        }
        while !self.is_stalled
            && let Some(grant) = self.attempts.next_grant()
        {
            self.owner.handle_event(grant);
        }
    }

    /// The rest of a job's output is one byte, which says how many pieces came before it.
    fn check_output(&mut self, outcome: &Outcome, turn: &mut Turn) {
        let Received { count, is_garbled } = self.attempts.finish(outcome).unwrap_or_default();
        let sent = outcome.detail.stdout.first().copied().unwrap_or(0);
        let is_exact = outcome.verdict != Verdict::Done || (count == sent && !is_garbled);
        turn.checker.check(is_exact, || format!("{} has the wrong output", outcome.jobs.id));
    }

    fn room(&self) -> Room {
        self.owner.room().at_most(if self.plan.puts_on_demand {
            self.owner.demand()
        } else {
            u64::MAX
        })
    }

    fn pass_events(&mut self, turn: &mut Turn) {
        let congested = self.is_congested() && turn.bug != Some(Bug::ProducerIgnoresCongestion);
        self.owner.handle_event(Event::Congested(congested));
        if self.settled_in_order == self.plan.jobs && !self.has_ended {
            self.has_ended = true;
            turn.checker.producers_ended.push(self.plan.queue.clone());
            self.owner.handle_event(Event::Producer(self.id, ProducerState::Ended));
        }
    }

    fn check(&mut self, turn: &mut Turn) {
        let dealt_before = self.dealt;
        while let Some(span) = self.owner.next_progress() {
            self.dealt = self.dealt.max(span.first + span.count);
        }
        let heeds_congestion = !self.is_congested() || self.dealt == dealt_before;
        turn.checker.check(heeds_congestion, || "a congested producer dealt a new job".into());
        // Blocks weigh nothing while they are out, and may all come back at once.
        let bytes = if self.plan.sends_blocks { u64::MAX } else { self.plan.mark.bytes };
        let within_mark = is_within(Load { bytes, ..self.plan.mark }, self.owner.held());
        turn.checker.check(within_mark, || "a producer is over its mark".into());
    }

    fn check_cancelled(&mut self, turn: &mut Turn) {
        if self.cancelled_before > 0 {
            let running = self.running().range(..self.cancelled_before).copied().collect();
            let earlier = std::mem::replace(&mut self.cancelled_running, running);
            let is_right = self.cancelled_running.is_subset(&earlier);
            turn.checker.check(is_right, || "a cancelled job was sent".into());
        }
    }

    fn is_congested(&self) -> bool {
        self.out_of_order.len() as u64 >= self.plan.most_out_of_order
    }
}
