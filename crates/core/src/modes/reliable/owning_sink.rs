//! The reliable sink of a tool that owns its jobs: it queues them, sends them and retries them.

use std::collections::BTreeSet;
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::{Attachment, Wait, WaitKind, Watch};
use fanpipe_protocol::{
    Capacity, Event, Jobs, Load, Owner, ProducerState, QueueName, RetryPolicy, Room, Span,
};

use super::downstream::Downstream;
use super::owned::OwnedJobs;
use crate::config::{OwnerKind, Settings, SinkConfig};
use crate::stage::{Feedback, Halt, QueueSink, Queues, Sink, SinkStatus, Stage};

pub struct OwningSink {
    downstream: Downstream<Owner>,
    /// Its owner is that of the selected queue. Only a spool has more than one.
    jobs: OwnedJobs,
    /// The other queues whose receivers hold jobs, and how many those are in all.
    dealing: BTreeSet<QueueName>,
    dealt_elsewhere: u64,
    policy: RetryPolicy,
    interval: Option<Duration>,
    /// Whether a signal has told a spool to start no new job.
    is_draining: bool,
    kind: OwnerKind,
    reads_ahead: bool,
    /// The value of `--max-fails`, until it has been reached.
    max_fails: Option<u64>,
    /// Whether the source has asked that no new job starts, because its results are piling up.
    congested: bool,
}

impl OwningSink {
    pub fn open(config: &SinkConfig, settings: &Settings) -> anyhow::Result<Self> {
        let (downstream, mut dispatcher) = Downstream::open(config, settings)?;
        if config.owner == OwnerKind::Run {
            dispatcher.allow_transfers();
        }
        let owner =
            Owner::new(dispatcher, config.failures.policy(), config.owner == OwnerKind::Spool)
                .paced(config.interval);
        Ok(Self {
            downstream,
            jobs: OwnedJobs::new(owner, &config.failures, config.when_full, config.needs_outcomes)?,
            dealing: BTreeSet::new(),
            dealt_elsewhere: 0,
            policy: config.failures.policy(),
            interval: config.interval,
            is_draining: false,
            kind: config.owner,
            reads_ahead: config.reads_ahead,
            max_fails: config.failures.max_fails,
            congested: false,
        })
    }

    /// How many jobs the receivers of the selected queue hold.
    fn dealt(&self) -> u64 {
        self.jobs.owner.dispatcher().held().messages
    }

    fn stop_dealing(&mut self) {
        self.jobs.owner.stop_dealing();
        self.downstream.announce_stop(self.jobs.owner.dispatcher_mut());
    }

    fn check_failures(&mut self) {
        if let Some(limit) = self.max_fails.take_if(|_| self.jobs.owner.has_too_many_failures()) {
            log::error!(
                "--max-fails {limit} is reached, so no more jobs start; running ones finish"
            );
            self.stop_dealing();
        }
    }
}

impl Stage for OwningSink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.downstream.receive(self.jobs.owner.dispatcher_mut(), now)?;
        self.jobs.advance(now)?;
        self.check_failures();
        Ok(())
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.jobs.owner.dispatch();
        self.downstream.transmit(self.jobs.owner.dispatcher_mut(), now)?;
        self.jobs.collect_settled()?;
        self.check_failures();
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.downstream.watch(watch);
        watch.deadline(self.jobs.owner.deadline());
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.jobs.collect_settled()?;
        let closed = self.downstream.close(self.jobs.owner.dispatcher_mut(), now)?;
        Ok(if self.jobs.is_written() { closed } else { Poll::Pending })
    }

    fn waiting(&self) -> Option<Wait> {
        let has_jobs = self.jobs.owner.waiting().messages > 0;
        let congested = || {
            (has_jobs && self.congested).then(|| {
                WaitKind::QueueFull.because(
                    "results are waiting for an earlier job or for stdout's reader, so no new job \
                     starts; a higher --hwm-bytes would hold more",
                )
            })
        };
        let for_peers = self.downstream.waiting(self.jobs.owner.dispatcher(), has_jobs);
        self.jobs.waiting().or(for_peers).or_else(congested)
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.downstream.attachments()
    }

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        if self.downstream.has_queues() { Some(self) } else { None }
    }
}

impl Queues for OwningSink {
    fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>) {
        self.downstream.take_due(now, due);
    }

    fn select(&mut self, queue: &QueueName, now: Instant) -> Result<(), Halt> {
        let (dealt, deadline) = (self.dealt(), self.jobs.owner.deadline());
        self.dealing.extend((dealt > 0).then(|| self.downstream.shelf.selected().clone()));
        let new = |dispatcher| Owner::new(dispatcher, self.policy, true).paced(self.interval);
        self.downstream.select(queue, (&mut self.jobs.owner, deadline), new, now);
        self.dealing.remove(queue);
        self.dealt_elsewhere = self.dealt_elsewhere + dealt - self.dealt();
        if self.is_draining {
            self.jobs.owner.stop_new_jobs();
        }
        self.downstream.deliver(self.jobs.owner.dispatcher_mut());
        self.jobs.advance(now)
    }

    fn has_expired(&mut self) -> bool {
        self.downstream.has_expired(
            self.jobs.owner.held() == Load::ZERO && self.jobs.owner.dispatcher().is_idle(),
        )
    }

    fn forget(&mut self, queue: &QueueName) {
        self.downstream.forget(queue);
    }
}

impl Sink for OwningSink {
    fn room(&self) -> Room {
        match self.reads_ahead {
            true => self.jobs.room(),
            false => self.jobs.room().at_most(self.jobs.owner.unclaimed_starts()),
        }
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.jobs.put(jobs);
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        match event {
            Event::Congested(congested) => self.congested = congested,
            Event::Shutdown if self.kind == OwnerKind::Spool => {
                self.is_draining = true;
                self.jobs.owner.stop_new_jobs();
            }
            Event::Shutdown if self.kind == OwnerKind::Run => self.stop_dealing(),
            Event::Closing(ProducerState::Ended) => self.jobs.finish_run(),
            _ => {}
        }
        self.downstream.translate(event).for_each(|event| self.jobs.owner.handle_event(event));
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let dispatcher = self.jobs.owner.dispatcher_mut();
        let transfer = dispatcher.next_transfer().map(Feedback::Transfer);
        let part = transfer.or_else(|| dispatcher.next_piece().map(Feedback::Output));
        let part = part.or_else(|| dispatcher.next_completed().map(Feedback::Completed));
        part.or_else(|| self.jobs.next_outcome().map(Feedback::Outcome))
    }

    fn capacity(&self) -> Capacity {
        let dispatcher = self.jobs.owner.dispatcher();
        let (workers, extensions) = (Some(dispatcher.workers().clone()), dispatcher.extensions());
        let window = Capacity::window(self.room(), self.jobs.owner.waiting());
        Capacity { workers, extensions, dealt: dispatcher.held().messages, ..window }
    }

    fn status(&self) -> SinkStatus {
        let dispatcher = self.jobs.owner.dispatcher();
        let (queued, mark, dealt) =
            (self.jobs.held(), dispatcher.mark(), self.dealt() + self.dealt_elsewhere);
        // The jobs at a run's workers count as its own commands, which a first Ctrl-C waits for.
        let commands = if self.kind == OwnerKind::Run { dealt } else { 0 };
        let has_stopped = self.jobs.owner.has_stopped_dealing();
        SinkStatus { queued, mark, dealt, commands, has_stopped, ..SinkStatus::default() }
    }
}

impl QueueSink for OwningSink {
    fn demand(&self) -> u64 {
        self.jobs.owner.demand()
    }

    fn cancel(&mut self, run: u64, before: u64) {
        self.jobs.owner.cancel(run, before);
    }

    fn running(&self) -> Vec<Span> {
        let others =
            self.dealing.iter().filter_map(|queue| self.downstream.shelf.others.get(queue));
        others.chain([&self.jobs.owner]).flat_map(Owner::running).collect()
    }

    fn poll_progress(&mut self) -> Option<Span> {
        self.jobs.owner.next_progress()
    }
}
