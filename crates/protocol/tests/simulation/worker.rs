//! A worker: the real `Intake` and the real `Scheduler`, with jobs that only let time pass.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fanpipe_message::{Jobs, Load, Room, Verdict};
use fanpipe_protocol::worker::{Executor, Scheduler, Settings, Slot};
use fanpipe_protocol::{Intake, Role};

use crate::plan::{Bug, WorkerPlan};
use crate::turn::{Turn, hello};

/// Keeps the scheduler's requests until the worker carries them out.
#[derive(Default)]
struct Requests {
    starts: Vec<(Slot, Jobs)>,
    kills: Vec<Slot>,
}

impl Executor for Requests {
    fn start(&mut self, slot: Slot, job: Jobs) {
        self.starts.push((slot, job));
    }

    fn kill(&mut self, slot: Slot) {
        self.kills.push(slot);
    }
}

struct Run {
    job: Jobs,
    duration: Duration,
    ends: Instant,
}

pub struct Worker {
    pub intake: Intake,
    scheduler: Scheduler<Requests>,
    plan: WorkerPlan,
    running: BTreeMap<Slot, Run>,
    /// Its loop sleeps until then, unless a packet or the scheduler wakes it.
    sleeps_until: Instant,
    has_worked: bool,
}

impl Worker {
    pub fn new(plan: WorkerPlan, id: u64, now: Instant) -> Self {
        let settings = Settings { slots: plan.slots, mark: Load::UNLIMITED, can_return: true };
        Self {
            intake: Intake::new(hello(Role::Worker, id), now),
            scheduler: Scheduler::new(settings, Requests::default()),
            plan,
            running: BTreeMap::new(),
            sleeps_until: now,
            has_worked: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        if self.finish_jobs(turn) || turn.has_input || turn.now >= self.sleeps_until {
            self.run_loop_once(turn);
        }
        self.carry_out_requests(turn);
        self.running.values().map(|run| run.ends).fold(self.sleeps_until, Instant::min)
    }

    /// The same steps, in the same order, as the real loop.
    fn run_loop_once(&mut self, turn: &mut Turn) {
        let Self { intake, scheduler, .. } = self;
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
        intake.news();
        while let Some(finished) = scheduler.next_finished() {
            intake.settle(finished.outcome);
        }
        if turn.bug != Some(Bug::WorkerOffersOnlyAfterAJob) || self.has_worked {
            intake.send_reports(scheduler.offer());
        }
        self.sleeps_until = scheduler.deadline().into_iter().fold(intake.deadline(), Instant::min);
    }

    /// Returns whether the scheduler wakes the loop.
    fn finish_jobs(&mut self, turn: &mut Turn) -> bool {
        let mut wakes = false;
        while let Some((&slot, _)) = self.running.iter().find(|(_, run)| run.ends <= turn.now) {
            let Run { job, duration, .. } = self.running.remove(&slot).unwrap();
            self.has_worked = true;
            let mut outcome = if (self.plan.fails)(&job, turn.rng) {
                turn.checker.allow_rerun(job.id);
                job.ended(Verdict::Failed("the plan says so".into()))
            } else {
                turn.checker.succeeded(job.id);
                job.ended(Verdict::Done)
            };
            outcome.detail.duration = duration;
            wakes |= self.scheduler.finished(slot, outcome.into(), turn.now);
        }
        wakes
    }

    fn carry_out_requests(&mut self, turn: &mut Turn) {
        let Requests { starts, kills } = std::mem::take(&mut self.scheduler.executor);
        turn.checker.check(kills.is_empty(), || "a job was killed".into());
        for (slot, job) in starts {
            turn.checker.started(&job);
            let is_free =
                (1..=self.plan.slots).contains(&slot) && !self.running.contains_key(&slot);
            turn.checker.check(is_free && job.len() == 1, || format!("slot {slot} is overfull"));
            let duration = (self.plan.job_time)(&job, turn.rng);
            self.running.insert(slot, Run { job, duration, ends: turn.now + duration });
        }
        let is_isolating = self.running.values().any(|run| run.job.history.runs_alone());
        let is_alone = !is_isolating || self.running.len() == 1;
        turn.checker.check(is_alone, || "a job that must run alone has company".into());
    }
}
