//! A worker: the real `Intake` and the real `Scheduler`, with jobs that only let time pass.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fanpipe_protocol::worker::{Executor, Finished, Grouping, Scheduler, SchedulerConfig, Slot};
use fanpipe_protocol::{
    Event, Extensions, Hello, Intake, Jobs, Load, OutputSender, Role, Room, Stream, Switchboard,
    Verdict,
};

use crate::checker::ids;
use crate::output::piece;
use crate::plan::{Bug, Ending, WorkerPlan};
use crate::turn::{Turn, hello};

/// Keeps the scheduler's requests until the worker carries them out.
#[derive(Default)]
pub struct Requests {
    starts: Vec<(Slot, Jobs)>,
    recalls: Vec<Slot>,
    kills: Vec<Slot>,
    is_suspended: bool,
}

impl Executor for Requests {
    fn start(&mut self, slot: Slot, job: Jobs) -> Result<(), Box<Jobs>> {
        self.starts.push((slot, job));
        Ok(())
    }

    fn recall(&mut self, slot: Slot) {
        self.recalls.push(slot);
    }

    fn kill(&mut self, slot: Slot) {
        self.kills.push(slot);
    }

    fn terminate(&mut self, slot: Slot) {
        self.kill(slot);
    }

    fn set_suspended(&mut self, is_suspended: bool) {
        self.is_suspended = is_suspended;
    }
}

struct Run {
    job: Jobs,
    /// How long each job of a stream takes. A batch has one time for all its jobs.
    times: Vec<Duration>,
    ends: Instant,
    was_signalled: bool,
    /// How many pieces of output it has, and how many of them it has sent.
    pieces: u8,
    sent: u8,
}

pub struct Worker {
    pub intake: Intake,
    pub switchboard: Switchboard,
    pub scheduler: Scheduler<Requests>,
    output: OutputSender,
    plan: WorkerPlan,
    running: BTreeMap<Slot, Run>,
    /// Its loop sleeps until then, unless a packet or the scheduler wakes it.
    sleeps_until: Instant,
    has_worked: bool,
    /// The positions of the jobs that it has started.
    pub started: Vec<u64>,
    /// Whether a job has killed it.
    pub has_crashed: bool,
}

impl Worker {
    pub fn new(plan: WorkerPlan, id: u64, now: Instant) -> Self {
        let config = SchedulerConfig {
            id,
            slots: plan.slots,
            grouping: plan.grouping,
            mark: Load::UNLIMITED,
            can_return: true,
        };
        let mut scheduler = Scheduler::new(config, Requests::default());
        scheduler.set_gives_back(plan.gives_back);
        let me = Hello { is_extensible: plan.is_extensible, ..hello(Role::Worker, id) };
        Self {
            switchboard: Switchboard::new(me.clone(), plan.queues.clone(), now),
            intake: Intake::new(me, now),
            output: OutputSender::default(),
            scheduler,
            plan,
            running: BTreeMap::new(),
            sleeps_until: now,
            has_worked: false,
            started: Vec::new(),
            has_crashed: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Sends SIGTERM to its commands.
    pub fn signal_jobs(&mut self, now: Instant) {
        self.running.values_mut().for_each(|run| (run.ends, run.was_signalled) = (now, true));
    }

    /// Sends SIGTERM to the worker itself. Like the real loop, it then takes no more jobs.
    pub fn signal(&mut self, now: Instant) {
        self.scheduler.handle_event(Event::Shutdown);
        self.scheduler.set_paused(true);
        self.sleeps_until = now;
    }

    pub fn set_loading(&mut self, slot: Slot, is_loading: bool, now: Instant) {
        self.scheduler.set_loading(slot, is_loading);
        self.sleeps_until = now;
    }

    pub fn suspects(&self) -> usize {
        self.running.values().filter(|run| run.job.history.is_suspect()).count()
    }

    /// Ctrl-Z, and `fg` after `time`.
    pub fn suspend(&mut self, time: Duration, now: Instant) {
        self.scheduler.suspend();
        if self.scheduler.executor.is_suspended {
            self.running.values_mut().for_each(|run| run.ends += time);
        }
        self.scheduler.resume(now + time);
    }

    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        let wakes = self.send_output() | self.finish_jobs(turn);
        if self.has_crashed {
            return turn.now;
        }
        if wakes || turn.has_input || turn.now >= self.sleeps_until {
            self.run_loop_once(turn);
        }
        self.carry_out_requests(turn);
        if self.send_output() {
            self.sleeps_until = turn.now;
        }
        self.able_to_end().map(|(_, run)| run.ends).fold(self.sleeps_until, Instant::min)
    }

    /// Returns whether any job has sent a piece.
    fn send_output(&mut self) -> bool {
        let mut has_sent = false;
        for Run { job, pieces, sent, .. } in self.running.values_mut() {
            while sent < pieces && self.output.credit(job.ticket) > 0 {
                self.output.send(job, Stream::Stdout, piece(job, *sent));
                (*sent, has_sent) = (*sent + 1, true);
            }
        }
        has_sent
    }

    /// The same steps, in the same order, as the real loop.
    fn run_loop_once(&mut self, turn: &mut Turn) {
        let Self { intake, scheduler, output, .. } = self;
        intake.advance(turn.now);
        scheduler.collect();
        scheduler.advance(turn.now);
        while let Some(jobs) = intake.take(scheduler.room()) {
            scheduler.put(jobs, turn.now);
        }
        if turn.bug == Some(Bug::WorkerRunsWhatItReturns)
            && let Some(job) = intake.take(Room::UNLIMITED.at_most(1))
        {
            turn.checker.started(&job);
            intake.settle(job.ended(Verdict::Returned));
        }
        let mut pass_events = |intake: &mut Intake, output: &mut OutputSender| {
            while let Some(event) = intake.poll_event() {
                match event {
                    Event::OutputCredit(job, more) => output.add_credit(job, more),
                    _ => scheduler.handle_event(event),
                }
            }
        };
        pass_events(intake, output);
        std::iter::from_fn(|| output.next_piece()).for_each(|piece| intake.send_output(piece));
        pass_events(intake, output);
        scheduler.advance(turn.now);
        while let Some(finished) = scheduler.next_finished() {
            output.finish(finished.outcome.jobs.ticket);
            intake.settle(finished.outcome);
        }
        if turn.bug != Some(Bug::WorkerOffersOnlyAfterAJob) || self.has_worked {
            intake.send_reports(scheduler.capacity());
        }
        self.sleeps_until = scheduler.deadline().into_iter().fold(intake.deadline(), Instant::min);
    }

    fn able_to_end(&self) -> impl Iterator<Item = (&Slot, &Run)> {
        let is_suspended = self.scheduler.executor.is_suspended;
        let can_end =
            move |run: &Run| run.was_signalled || (!is_suspended && run.sent == run.pieces);
        self.running.iter().filter(move |(_, run)| can_end(run))
    }

    /// Returns whether the scheduler wakes the loop.
    fn finish_jobs(&mut self, turn: &mut Turn) -> bool {
        let mut wakes = false;
        while let Some((&slot, _)) = { self.able_to_end().find(|(_, run)| run.ends <= turn.now) } {
            let Run { mut job, times, was_signalled, sent, .. } =
                self.running.remove(&slot).unwrap();
            self.has_worked = true;
            let ending =
                if was_signalled { Ending::Failure } else { (self.plan.ending)(&job, turn.rng) };
            let verdict = match ending {
                Ending::Success => Verdict::Done,
                Ending::Failure => Verdict::Failed("the plan says so".into()),
                Ending::WorkerFault => Verdict::Interrupted,
                Ending::Crash => {
                    self.has_crashed = true;
                    continue;
                }
            };
            ids(&job).for_each(|id| match verdict {
                Verdict::Done => turn.checker.succeeded(id),
                _ => turn.checker.allow_rerun(id),
            });
            let finish = |jobs: Jobs, duration| {
                let mut outcome = jobs.ended(verdict.clone());
                outcome.detail.duration = duration;
                outcome.detail.stdout = Vec::from_iter((sent > 0).then_some(sent)).into();
                Finished { was_signalled, ..outcome.into() }
            };
            let duration = times.iter().sum::<Duration>() / times.len() as u32;
            if self.plan.grouping == Grouping::Stream {
                while job.len() > 1 {
                    self.scheduler.answered(
                        slot,
                        finish(job.take_first(1).unwrap(), duration),
                        turn.now,
                    );
                }
            }
            wakes |= self.scheduler.finished(slot, finish(job, duration), turn.now);
        }
        wakes
    }

    /// Gives back the jobs of a stream that have not started.
    fn give_back(&mut self, slot: Slot, turn: &mut Turn) {
        let Some(run) = self.running.get_mut(&slot) else {
            return;
        };
        while let [_, .., last] = run.times[..]
            && run.ends > turn.now + last
        {
            run.ends -= last;
            run.times.pop();
        }
        let started = run.job.take_first(run.times.len() as u64).unwrap();
        let rest = std::mem::replace(&mut run.job, started);
        if !rest.is_empty() {
            ids(&rest).for_each(|id| turn.checker.given_back(id));
            self.scheduler.answered(slot, rest.ended(Verdict::Returned).into(), turn.now);
            self.sleeps_until = turn.now;
        }
    }

    fn carry_out_requests(&mut self, turn: &mut Turn) {
        for slot in std::mem::take(&mut self.scheduler.executor.recalls) {
            self.give_back(slot, turn);
        }
        for slot in std::mem::take(&mut self.scheduler.executor.kills) {
            self.running
                .entry(slot)
                .and_modify(|run| (run.ends, run.was_signalled) = (turn.now, true));
        }
        for (slot, job) in std::mem::take(&mut self.scheduler.executor.starts) {
            turn.checker.starts += 1;
            turn.checker.start_times.extend(ids(&job).map(|_| turn.now));
            self.started.extend(ids(&job).map(|id| id.position));
            let mut each = job.clone();
            let each = Vec::from_iter(std::iter::from_fn(|| each.take_first(1)));
            each.iter().for_each(|job| turn.checker.started(job));
            let is_block = job.batch.starts_with_block();
            let is_safe = self.plan.is_extensible || !is_block;
            turn.checker.check(is_safe, || "a block went to a worker that takes none".into());
            let (most, timed) = match self.plan.grouping {
                _ if job.history.attempt > 1 || is_block => (1, &each[..]),
                Grouping::Batch(most) => (most, std::slice::from_ref(&job)),
                Grouping::Stream => (u64::MAX, &each[..]),
            };
            let is_free =
                (1..=self.plan.slots).contains(&slot) && !self.running.contains_key(&slot);
            turn.checker.check(is_free && job.len() <= most, || format!("slot {slot} is overfull"));
            let times = Vec::from_iter(timed.iter().map(|job| (self.plan.job_time)(job, turn.rng)));
            let ends = turn.now + times.iter().sum::<Duration>();
            let has_pieces = job.extensions.contains(Extensions::OUTPUT_PIECES)
                && self.plan.grouping != Grouping::Stream;
            let pieces = if has_pieces { self.plan.pieces } else { 0 };
            let run = Run { job, times, ends, was_signalled: false, pieces, sent: 0 };
            self.running.insert(slot, run);
        }
        let is_isolating = self.running.values().any(|run| run.job.history.runs_alone());
        let is_alone = !is_isolating || self.running.len() == 1;
        turn.checker.check(is_alone, || "a job that must run alone has company".into());
    }
}
