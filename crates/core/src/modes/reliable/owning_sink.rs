//! The reliable sink of a tool that owns its jobs: it queues them, sends them and retries them.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::Instant;

use anyhow::anyhow;
use fanpipe_net::{Attachment, Wait, WaitKind, Watch};
use fanpipe_protocol::{
    Capacity, Dispatcher, Jobs, Load, News, Outcome, Owner, ProducerState, Room, Span, Verdict,
};

use super::downstream::Downstream;
use super::failed::FailedFile;
use super::failure_log::log_failure;
use super::fallback::TransmitFallback;
use super::ownership::Ownership;
use crate::settings::SenderSettings;
use crate::stage::{Feedback, Halt, Held, Sink, Stage};

pub struct OwningSink {
    downstream: Downstream,
    owner: Owner,
    failed: Option<FailedFile>,
    needs_outcomes: Option<&'static str>,
    has_spool: bool,
    logs_failures: bool,
    /// The value of `--max-fails`, until it has been reached.
    max_fails: Option<u64>,
    /// Whether the source has asked that no new job starts, because its results are piling up.
    congested: bool,
    fallback: TransmitFallback,
    settled: VecDeque<Outcome>,
}

impl OwningSink {
    pub fn new(
        downstream: Downstream,
        dispatcher: Dispatcher,
        sender: &SenderSettings,
        ownership: Ownership,
    ) -> anyhow::Result<Self> {
        let failed =
            sender.failed.as_deref().map(|path| FailedFile::create(path, &ownership, sender.csv));
        let mut owner = Owner::new(dispatcher, sender.tries.unwrap_or(1));
        owner.set_retry_delay(sender.retry_delay.unwrap_or_default());
        owner.set_max_failures(sender.max_fails.unwrap_or(u64::MAX));
        if ownership.has_spool {
            owner.keep_journal();
        }
        Ok(Self {
            downstream,
            owner,
            failed: failed.transpose()?,
            needs_outcomes: ownership.needs_outcomes.or(sender.first_owner_flag()),
            has_spool: ownership.has_spool,
            logs_failures: !sender.source_logs_failures,
            max_fails: sender.max_fails,
            congested: false,
            fallback: TransmitFallback::default(),
            settled: VecDeque::new(),
        })
    }

    fn send_jobs(&mut self, now: Instant) -> Result<(), Halt> {
        self.owner.dispatch();
        self.downstream.sockets.transmit(self.owner.dispatcher_mut().sessions(), now)?;
        Ok(self.collect_settled()?)
    }

    /// Logs the jobs that have failed for good, and queues every final outcome for `feedback`.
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
        self.fallback.disable();
        self.send_jobs(now)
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

    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        if news.end == Some(ProducerState::Ended) {
            self.failed.iter_mut().for_each(FailedFile::forget_earlier_run);
        }
        let news = self.downstream.outgoing_news(news, self.owner.dispatcher());
        self.congested = news.congested;
        self.owner.handle_news(news);
        if self.fallback.is_needed() { self.send_jobs(now) } else { Ok(()) }
    }

    fn feedback(&mut self) -> Option<Feedback> {
        // A job's progress must be reported before its outcome.
        let progress = self.owner.next_progress().map(Feedback::Progress);
        progress.or_else(|| self.settled.pop_front().map(Feedback::Outcome))
    }

    fn offer(&self) -> Capacity {
        let workers = Some(self.owner.dispatcher().workers().clone());
        Capacity { workers, ..Capacity::window(self.room(), self.owner.waiting()) }
    }

    fn begin_shutdown(&mut self) {
        // Jobs that have not started are safe in a spool. Without one, they must be sent now.
        if self.has_spool {
            self.owner.stop_new_jobs();
        }
    }

    fn stop_dealing(&mut self) {
        self.owner.stop_dealing();
        self.downstream.announce_stop(self.owner.dispatcher_mut());
    }

    fn has_stopped_dealing(&self) -> bool {
        self.owner.has_stopped_dealing()
    }

    fn cancel(&mut self, run: u64, before: u64) {
        self.owner.cancel(run, before);
    }

    fn running(&self) -> Vec<Span> {
        self.owner.running()
    }

    fn demand(&self) -> u64 {
        self.owner.demand()
    }

    fn held(&self) -> Held {
        let dispatcher = self.owner.dispatcher();
        let (mark, dealt) = (dispatcher.mark(), dispatcher.held().messages);
        let mut queued = self.owner.held();
        queued += self.unwritten();
        Held { queued, mark, dealt, ..Held::default() }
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
