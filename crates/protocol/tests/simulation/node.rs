//! The three tools, cut down to what the protocol sees of them.

use std::time::{Duration, Instant};

use fanpipe_message::{Batch, JobId, Jobs, Layout, Load, Outcome, Queue, Room, Verdict};
use fanpipe_protocol::{Dispatcher, Hello, Intake, News, Offer, Owner, Role, Sessions};
use fastrand::Rng;

use crate::referee::Referee;

pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    DeviceHidesLostWorkers,
    WorkerRunsWhatItReturns,
    WorkerOffersOnlyAfterAJob,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Producer,
    Device,
    Worker,
}

/// What a node has to hand during a turn.
pub struct Turn<'a> {
    pub now: Instant,
    pub rng: &'a mut Rng,
    pub referee: &'a mut Referee,
    pub bug: Option<Bug>,
}

pub enum Node {
    Producer(Producer),
    Device(Intake, Dispatcher),
    Worker(Worker),
}

pub struct Producer {
    pub owner: Owner,
    pub all: Jobs,
    unsent: Queue,
    mark: Load,
}

pub struct Worker {
    intake: Intake,
    slots: usize,
    /// Of 100 jobs, how many fail here.
    failure_rate: u8,
    pub running: Vec<(Instant, Jobs)>,
    /// A job that must run alone, and waits for the others to end.
    loner: Option<Jobs>,
    has_worked: bool,
}

impl Node {
    pub fn start(kind: Kind, rng: &mut Rng, now: Instant) -> Self {
        let id = rng.u64(1..);
        let hello = |role| Hello {
            role,
            id,
            name: String::new(),
            max_size: 100,
            timeout: TIMEOUT,
            age: Duration::ZERO,
        };
        let mark = Load::new(rng.u64(1..40), rng.u64(1..4000));
        let dispatcher = Dispatcher::new(hello(Role::Sender), mark, 0, now);
        match kind {
            Kind::Producer => {
                let lines: String = (1..=rng.u64(..40)).map(|job| format!("{job}\n")).collect();
                let batch = Batch::parse(lines.into(), Layout::Delimited(b'\n')).unwrap();
                let all = Jobs::new(batch, JobId::first_of(id));
                let mut unsent = Queue::default();
                unsent.push(all.clone());
                let owner = Owner::new(dispatcher, rng.u32(1..4));
                Self::Producer(Producer { owner, all, unsent, mark })
            }
            Kind::Device => {
                let mark = Load::new(rng.u64(20..100), 1 << 20);
                let dispatcher = Dispatcher::new(hello(Role::Sender), mark, 0, now);
                Self::Device(Intake::new(hello(Role::Device), now), dispatcher)
            }
            Kind::Worker => Self::Worker(Worker {
                intake: Intake::new(hello(Role::Worker), now),
                slots: rng.usize(1..4),
                failure_rate: rng.choice([0, 0, 0, 20, 100]).unwrap(),
                running: Vec::new(),
                loner: None,
                has_worked: false,
            }),
        }
    }

    /// The sessions on its sending or its receiving side, if it has that side.
    pub fn sessions(&mut self, sending: bool) -> Option<&mut Sessions> {
        match (self, sending) {
            (Self::Producer(producer), true) => Some(producer.owner.dispatcher_mut().sessions()),
            (Self::Device(_, dispatcher), true) => Some(dispatcher.sessions()),
            (Self::Device(intake, _) | Self::Worker(Worker { intake, .. }), false) => {
                Some(intake.sessions())
            }
            _ => None,
        }
    }

    /// Says goodbye, as a tool does on Ctrl-C.
    pub fn leave(&mut self) {
        match self {
            Self::Producer(producer) => producer.owner.dispatcher_mut().leave(),
            Self::Device(intake, dispatcher) => {
                intake.leave();
                dispatcher.leave();
            }
            Self::Worker(worker) => worker.intake.leave(),
        }
    }

    /// Returns when it wants its next turn.
    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        match self {
            Self::Producer(producer) => producer.take_turn(turn),
            Self::Device(intake, dispatcher) => relay(intake, dispatcher, turn),
            Self::Worker(worker) => worker.take_turn(turn),
        }
    }
}

impl Producer {
    fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        self.owner.advance(turn.now);
        while let Some(outcome) = self.owner.next_outcome() {
            turn.referee.settled(&outcome);
        }
        while let Some(jobs) = self.unsent.take(self.owner.room().at_most(turn.rng.u64(1..20))) {
            self.owner.put(jobs);
        }
        self.owner.hear(News::default());
        let within_mark = Room::under(self.mark, Load::ZERO).admits(self.owner.held());
        turn.referee.check(within_mark, || "a producer is over its mark".into());
        self.owner.dispatcher().deadline()
    }
}

fn relay(intake: &mut Intake, dispatcher: &mut Dispatcher, turn: &mut Turn) -> Instant {
    intake.advance(turn.now);
    dispatcher.advance(turn.now);
    while let Some(jobs) = intake.take(dispatcher.room()) {
        dispatcher.relay(jobs);
    }
    dispatcher.hear(intake.news());
    while let Some(outcome) = dispatcher.next_outcome() {
        if (turn.bug, &outcome.verdict) != (Some(Bug::DeviceHidesLostWorkers), &Verdict::WorkerLost)
        {
            intake.settle(outcome);
        }
    }
    intake.offer(dispatcher.offer());
    let within_mark = Room::under(dispatcher.mark(), Load::ZERO).admits(dispatcher.held());
    turn.referee.check(within_mark, || "a device is over its mark".into());
    intake.deadline().min(dispatcher.deadline())
}

impl Worker {
    fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        self.intake.advance(turn.now);
        let ended: Vec<_> = self.running.extract_if(.., |(end, _)| *end <= turn.now).collect();
        for (_, job) in ended {
            let outcome = self.finish(job, turn);
            self.intake.settle(outcome);
        }
        if let Some(loner) = self.loner.take_if(|_| self.running.is_empty()) {
            self.start(loner, turn);
        }
        while let Some(job) = self.intake.take(self.room().at_most(1)) {
            if job.history.runs_alone() && !self.running.is_empty() {
                self.loner = Some(job);
            } else {
                self.start(job, turn);
            }
        }
        if turn.bug == Some(Bug::WorkerRunsWhatItReturns)
            && let Some(job) = self.intake.take(Room::UNLIMITED.at_most(1))
        {
            turn.referee.started(&job);
            self.intake.settle(job.ended(Verdict::Returned));
        }
        self.intake.news();
        let sulks = turn.bug == Some(Bug::WorkerOffersOnlyAfterAJob) && !self.has_worked;
        if !sulks {
            self.intake.offer(Offer::window(self.room(), Load::ZERO));
        }
        self.running.iter().map(|(end, _)| *end).fold(self.intake.deadline(), Instant::min)
    }

    fn room(&self) -> Room {
        let alone = self.running.iter().any(|(_, job)| job.history.runs_alone());
        let free = if alone || self.loner.is_some() { 0 } else { self.slots - self.running.len() };
        Room::UNLIMITED.at_most(free as u64)
    }

    fn start(&mut self, job: Jobs, turn: &mut Turn) {
        turn.referee.started(&job);
        let longest = if turn.rng.u8(..50) == 0 { 20_000 } else { 400 };
        self.running.push((turn.now + Duration::from_millis(turn.rng.u64(1..longest)), job));
    }

    fn finish(&mut self, job: Jobs, turn: &mut Turn) -> Outcome {
        self.has_worked = true;
        if turn.rng.u8(..100) < self.failure_rate {
            turn.referee.excuse(job.id);
            job.ended(Verdict::Failed("it felt like it".into()))
        } else {
            turn.referee.succeeded(job.id);
            job.ended(Verdict::Done)
        }
    }
}
