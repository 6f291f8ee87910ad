//! The real state machines, joined as the tools join them. Unlike those of the simulation, these
//! expect nothing of their peers.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::from_fn;
use std::time::{Duration, Instant};

use fanpipe_protocol::worker::{Executor, Grouping, Scheduler, SchedulerConfig, Slot};
use fanpipe_protocol::{
    Attempts, Batch, Block, Dispatcher, Event, Extensions, Hello, Intake, JobId, Jobs, Layout,
    Load, OutputSender, Owner, Part, ProducerState, QueueName, RetryPolicy, Role, Stream,
    Switchboard, Transfer, Verdict, WIDE_WINDOW, Workers,
};

use super::Setup;

const JOBS: u64 = 6;

/// The tools' ids. A producer's is also that of its run.
const PRODUCER: u64 = 1;
const DEVICE: u64 = 2;
const WORKER: u64 = 3;

fn hello(role: Role, id: u64) -> Hello {
    let (timeout, age) = (Duration::from_secs(2), Duration::ZERO);
    Hello { role, id, name: String::new(), max_size: 100, timeout, age, is_extensible: true }
}

fn named_queue() -> QueueName {
    "q".parse().unwrap()
}

pub struct Producer {
    pub output: Switchboard,
    owner: Owner,
    attempts: Attempts<()>,
    settled: u64,
}

impl Producer {
    pub fn new(setup: Setup, now: Instant) -> Self {
        let me = hello(Role::Sender, PRODUCER);
        let mut dispatcher = Dispatcher::new(me.clone(), Load::UNLIMITED, 0, now);
        dispatcher.allow_transfers();
        dispatcher.announce(PRODUCER, ProducerState::Active);
        let time = |flag| setup.contains(flag).then_some(Duration::from_millis(50));
        let delay = time(Setup::RETRY_DELAY).unwrap_or_default();
        let retries = RetryPolicy { tries: 2, delay, ..RetryPolicy::default() };
        let mut owner = Owner::new(dispatcher, retries, false).paced(time(Setup::PACED));
        let (job, layout) = match setup.contains(Setup::BLOCKS) {
            true => (Block::header(b"block", 0), Layout::Framed),
            false => (b"job\n".into(), Layout::Delimited(b'\n')),
        };
        let batch = Batch::parse(job.repeat(JOBS as usize).into(), layout).unwrap();
        owner.put(Jobs {
            wants_output: !setup.contains(Setup::SPOOL),
            extensions: Extensions::OUTPUT_PIECES | Extensions::COMPLETION | Extensions::FAILURES,
            ..Jobs::new(batch, JobId::first_of(PRODUCER))
        });
        let queue =
            if setup.contains(Setup::NAMED_QUEUE) { named_queue() } else { QueueName::DEFAULT };
        let output = Switchboard::new(me, vec![queue], now);
        Self { output, owner, attempts: Attempts::new(WIDE_WINDOW), settled: 0 }
    }

    pub fn kill(&mut self) {
        self.owner.handle_event(Event::Kill(PRODUCER));
    }

    pub fn take_turn(&mut self, now: Instant) {
        let Self { output, owner, attempts, settled } = self;
        output.advance(now);
        output.deliver(&QueueName::DEFAULT, owner.dispatcher_mut().sessions());
        owner.advance(now);
        while let Some(piece) = owner.dispatcher_mut().next_piece() {
            attempts.receive(&piece);
        }
        from_fn(|| attempts.next_grant()).for_each(|grant| owner.handle_event(grant));
        while let Some(Transfer { attempt, .. }) = owner.dispatcher_mut().next_transfer() {
            owner.handle_event(Event::Transfer(attempt, Part::Piece("file".into())));
        }
        owner.dispatch();
        while let Some(outcome) = owner.next_outcome() {
            attempts.finish(&outcome);
            *settled += outcome.jobs.len();
            if *settled == JOBS {
                owner.handle_event(Event::Producer(PRODUCER, ProducerState::Ended));
            }
        }
        assert_eq!(*settled + owner.held().messages, JOBS);
        output.collect(owner.dispatcher_mut().sessions());
        owner.deadline();
    }
}

pub struct Device {
    pub input: Switchboard,
    pub output: Switchboard,
    queues: BTreeMap<QueueName, (Intake, Dispatcher)>,
}

impl Device {
    pub fn new(now: Instant) -> Self {
        let [input, output] = [Role::Device, Role::Sender]
            .map(|role| Switchboard::new(hello(role, DEVICE), Vec::new(), now));
        Self { input, output, queues: BTreeMap::new() }
    }

    pub fn take_turn(&mut self, now: Instant) {
        let Self { input, output, queues } = self;
        let mut due = BTreeSet::from([QueueName::DEFAULT]);
        for side in [&mut *input, &mut *output] {
            side.advance(now);
            side.take_due(now, &mut due);
        }
        for queue in due {
            let (intake, dispatcher) = queues.entry(queue.clone()).or_insert_with(|| {
                let sender = hello(Role::Sender, DEVICE);
                let dispatcher = Dispatcher::new(sender, Load::new(4, 1000), 0, now);
                (Intake::new(hello(Role::Device, DEVICE), now), dispatcher)
            });
            input.deliver(&queue, intake.sessions());
            output.deliver(&queue, dispatcher.sessions());
            relay(intake, dispatcher, now);
            input.collect(intake.sessions());
            output.collect(dispatcher.sessions());
            output.wake(&queue, intake.deadline().min(dispatcher.deadline()));
            if !queue.is_default()
                && input.has_expired(&queue, intake.producers().is_complete(0))
                    & output.has_expired(&queue, dispatcher.is_idle())
            {
                input.forget(&queue);
                output.forget(&queue);
                queues.remove(&queue);
            }
        }
    }
}

fn relay(intake: &mut Intake, dispatcher: &mut Dispatcher, now: Instant) {
    intake.advance(now);
    dispatcher.advance(now);
    while let Some(jobs) = intake.take(dispatcher.room()) {
        dispatcher.relay(jobs);
    }
    from_fn(|| dispatcher.next_piece()).for_each(|piece| intake.send_output(piece));
    from_fn(|| intake.poll_event()).for_each(|event| dispatcher.handle_event(event));
    dispatcher.request_credit();
    from_fn(|| dispatcher.next_outcome()).for_each(|outcome| intake.settle(outcome));
    from_fn(|| dispatcher.next_completed()).for_each(|run| intake.confirm_completion(run));
    intake.send_reports(dispatcher.capacity());
}

/// The jobs in each slot, which run until `Worker::work` ends them.
#[derive(Default)]
struct Running(BTreeMap<Slot, Jobs>);

impl Executor for Running {
    fn start(&mut self, slot: Slot, jobs: Jobs) -> Result<(), Box<Jobs>> {
        assert!(self.0.insert(slot, jobs).is_none(), "slot {slot} was in use");
        Ok(())
    }

    fn recall(&mut self, _: Slot) {}
    fn kill(&mut self, _: Slot) {}
    fn terminate(&mut self, _: Slot) {}
    fn set_suspended(&mut self, _: bool) {}
}

pub struct Worker {
    pub input: Switchboard,
    intake: Intake,
    scheduler: Scheduler<Running>,
    output: OutputSender,
    is_spool: bool,
}

impl Worker {
    pub fn new(setup: Setup, now: Instant) -> Self {
        let is_spool = setup.contains(Setup::SPOOL);
        let me = Hello {
            is_extensible: !setup.contains(Setup::OLD_WORKER),
            ..hello(if is_spool { Role::Device } else { Role::Worker }, WORKER)
        };
        let grouping =
            if setup.contains(Setup::STREAM) { Grouping::Stream } else { Grouping::Batch(2) };
        let mark = Load::UNLIMITED;
        let config = SchedulerConfig { id: WORKER, slots: 2, grouping, mark, can_return: true };
        Self {
            input: Switchboard::new(me.clone(), vec![named_queue(), QueueName::DEFAULT], now),
            intake: Intake::new(me, now),
            scheduler: Scheduler::new(config, Running::default()),
            output: OutputSender::default(),
            is_spool,
        }
    }

    pub fn work(&mut self, choice: u8, now: Instant) {
        let slot = Slot::from(choice % 2) + 1;
        let Some(jobs) = self.scheduler.executor.0.get(&slot).cloned() else { return };
        let mut transfer =
            |part| self.intake.send_transfer(Transfer { attempt: jobs.ticket, part, job: None });
        let verdict = match choice / 2 % 8 {
            0 => return transfer(Part::Ask(0)),
            1 => return [Part::Offer, Part::Read(1), Part::Done].into_iter().for_each(transfer),
            2 if self.output.credit(jobs.ticket) > 0 => {
                return self.output.send(&jobs, Stream::Stdout, vec![0; 1 << 15].into());
            }
            3 => Verdict::Failed("it failed".into()),
            4 => Verdict::Interrupted,
            _ if self.is_spool => Verdict::Stored,
            _ => Verdict::Done,
        };
        self.scheduler.executor.0.remove(&slot);
        self.scheduler.finished(slot, jobs.ended(verdict).into(), now);
    }

    pub fn take_turn(&mut self, now: Instant) {
        let Self { input, intake, scheduler, output, is_spool } = self;
        input.advance(now);
        input.deliver(&QueueName::DEFAULT, intake.sessions());
        intake.advance(now);
        scheduler.collect();
        scheduler.advance(now);
        while let Some(jobs) = intake.take(scheduler.room()) {
            scheduler.put(jobs, now);
        }
        from_fn(|| output.next_piece()).for_each(|piece| intake.send_output(piece));
        while let Some(event) = intake.poll_event() {
            match event {
                Event::OutputCredit(job, more) => output.add_credit(job, more),
                Event::Complete(run) => intake.confirm_completion(run),
                _ => scheduler.handle_event(event),
            }
        }
        scheduler.advance(now);
        while let Some(finished) = scheduler.next_finished() {
            output.finish(finished.outcome.jobs.ticket);
            intake.settle(finished.outcome);
        }
        let mut capacity = scheduler.capacity();
        if *is_spool {
            capacity.extensions = Extensions::all();
            capacity.workers = Some(Workers { hands_off: true, ..Workers::only(WORKER) });
        }
        intake.send_reports(capacity);
        input.collect(intake.sessions());
        scheduler.deadline();
    }
}
