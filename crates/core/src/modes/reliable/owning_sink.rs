//! The reliable sink of a tool that owns its jobs: it queues them, sends them and retries them.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::Instant;

use anyhow::anyhow;
use fanpipe_net::{Attachment, Wait, WaitKind, Watch};
use fanpipe_protocol::{
    Capacity, Event, Jobs, Load, Outcome, Owner, ProducerState, Room, Span, Verdict,
};

use super::downstream::Downstream;
use super::failed::{FailedFile, log_failure};
use crate::config::{OwnerKind, Settings, SinkConfig};
use crate::stage::{Feedback, Halt, QueueSink, Sink, SinkStatus, Stage};

pub struct OwningSink {
    downstream: Downstream,
    owner: Owner,
    kind: OwnerKind,
    failed: Option<FailedFile>,
    needs_outcomes: Option<&'static str>,

    logs_failures: bool,
    /// The value of `--max-fails`, until it has been reached.
    max_fails: Option<u64>,
    /// Whether the source has asked that no new job starts, because its results are piling up.
    congested: bool,

    settled: VecDeque<Outcome>,
}

impl OwningSink {
    pub fn open(config: &SinkConfig, settings: &Settings) -> anyhow::Result<Self> {
        let (downstream, dispatcher) = Downstream::open(config, settings)?;
        let failures = &config.failures;
        let failed = failures.file.as_deref().map(|path| FailedFile::create(path, failures));
        Ok(Self {
            downstream,
            owner: Owner::new(dispatcher, failures.policy(), config.owner == OwnerKind::Spool),
            kind: config.owner,
            failed: failed.transpose()?,
            needs_outcomes: config.needs_outcomes.or(failures.first_flag()),
            logs_failures: failures.are_logged,
            max_fails: failures.max_fails,
            congested: false,
            settled: VecDeque::new(),
        })
    }

    fn stop_dealing(&mut self) {
        self.owner.stop_dealing();
        self.downstream.announce_stop(self.owner.dispatcher_mut());
    }

    /// Logs the jobs that have failed for good, and queues every final outcome for `poll_feedback`.
    fn collect_settled(&mut self) -> anyhow::Result<()> {
        while let Some(outcome) = self.owner.next_outcome() {
            if let Verdict::Failed(_) = outcome.verdict {
                if self.logs_failures {
                    log_failure(&outcome);
                }
                if let Some(file) = &mut self.failed {
                    file.add(outcome);
                    continue;
                }
            }
            self.settled.push_back(outcome);
        }
        if let Some(limit) = self.max_fails.take_if(|_| self.owner.has_too_many_failures()) {
            log::error!(
                "--max-fails {limit} is reached, so no more jobs start; running ones finish"
            );
            self.stop_dealing();
        }
        while let Some(file) = &mut self.failed
            && let Some(outcome) = file.next_written()?
        {
            self.settled.push_back(outcome);
        }
        Ok(())
    }

    fn unwritten(&self) -> Load {
        self.failed.as_ref().map_or(Load::ZERO, FailedFile::unwritten)
    }
}

impl Stage for OwningSink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.downstream.sockets.receive(self.owner.dispatcher_mut().sessions(), now)?;
        self.owner.advance(now);
        if let Some(flag) = self.needs_outcomes
            && self.owner.dispatcher().workers().hands_off
        {
            return Err(refusal(flag));
        }
        Ok(self.collect_settled()?)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.downstream.sockets.watch(watch);
        watch.deadline(self.owner.deadline());
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.owner.dispatch();
        self.downstream.transmit(self.owner.dispatcher_mut(), now)?;
        Ok(self.collect_settled()?)
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.downstream.sockets.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        let has_jobs = self.owner.waiting().messages > 0;
        self.downstream.waiting(self.owner.dispatcher(), has_jobs).or_else(|| {
            (has_jobs && self.congested).then(|| {
                WaitKind::QueueFull.because(
                    "results are waiting for an earlier job or for stdout's reader, so no new job \
                     starts; a higher --hwm-bytes would hold more",
                )
            })
        })
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.collect_settled()?;
        let closed = self.downstream.close(self.owner.dispatcher_mut(), now)?;
        Ok(if self.failed.iter().all(FailedFile::is_idle) { closed } else { Poll::Pending })
    }
}

impl Sink for OwningSink {
    fn room(&self) -> Room {
        // Taking no new jobs is what bounds the queue of a `--failed` file that has stalled.
        let (mark, unwritten) = (self.owner.dispatcher().mark(), self.unwritten());
        let is_full = unwritten != Load::ZERO
            && (unwritten.messages >= mark.messages || unwritten.bytes >= mark.bytes);
        if is_full { Room::under(mark, unwritten) } else { self.owner.room() }
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.owner.put(jobs);
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        match event {
            Event::Congested(congested) => self.congested = congested,
            Event::Shutdown if self.kind == OwnerKind::Spool => self.owner.stop_new_jobs(),
            Event::Shutdown if self.kind == OwnerKind::Run => self.stop_dealing(),
            Event::Closing(ProducerState::Ended) => {
                self.failed.iter_mut().for_each(FailedFile::forget_earlier_run)
            }
            _ => {}
        }
        self.downstream.translate(event).for_each(|event| self.owner.handle_event(event));
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        self.settled.pop_front().map(Feedback::Outcome)
    }

    fn capacity(&self) -> Capacity {
        let workers = Some(self.owner.dispatcher().workers().clone());
        Capacity { workers, ..Capacity::window(self.room(), self.owner.waiting()) }
    }

    fn status(&self) -> SinkStatus {
        let dispatcher = self.owner.dispatcher();
        let (mark, dealt) = (dispatcher.mark(), dispatcher.held().messages);
        let mut queued = self.owner.held();
        queued += self.unwritten();
        // The jobs at a run's workers count as its own commands, which a first Ctrl-C waits for.
        let commands = if self.kind == OwnerKind::Run { dealt } else { 0 };
        let has_stopped = self.owner.has_stopped_dealing();
        SinkStatus { queued, mark, dealt, commands, has_stopped, ..SinkStatus::default() }
    }
}

impl QueueSink for OwningSink {
    fn demand(&self) -> u64 {
        self.owner.demand()
    }

    fn cancel(&mut self, run: u64, before: u64) {
        self.owner.cancel(run, before);
    }

    fn running(&self) -> Vec<Span> {
        self.owner.running()
    }

    fn poll_progress(&mut self) -> Option<Span> {
        self.owner.next_progress()
    }
}

/// The error for a flag that needs final outcomes, when a receiver answers before it has them.
fn refusal(flag: &str) -> Halt {
    let alternative = match flag {
        "--results" | "-k" | "--tag" => {
            ". A spool can keep the results: give its device --keep-results, and fetch them with \
             `fanpipe spool results DIR ID`"
        }
        _ => "",
    };
    Halt::Refused(anyhow!(
        "{flag} needs to learn how each job ends, but a device on the way has a spool or an output \
         that is not reliable, and answers before that; leave out {flag}{alternative}"
    ))
}
