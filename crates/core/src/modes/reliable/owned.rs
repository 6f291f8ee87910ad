//! The jobs that a tool owns: their queue and retries, and the record of those that fail.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use fanpipe_net::{Wait, WaitKind};
use fanpipe_protocol::{Jobs, Load, Outcome, Owner, Room, Verdict};

use super::failed::FailedFile;
use super::failure_log::{is_same_failure, log_failure};
use crate::config::{FailureConfig, WhenFull};
use crate::joblog::{JobLog, JobLogWriter};
use crate::modes::{NO_DROP_PERIOD, drop_for_lack_of_room};
use crate::stage::Halt;

pub struct OwnedJobs {
    pub owner: Owner,
    failed: Option<FailedFile>,
    joblog: Option<JobLogWriter>,
    /// The given flag that needs each job's final outcome, if there is one.
    needs_outcomes: Option<&'static str>,
    logs_failures: bool,
    /// With `--when-full drop`: the time from which it drops.
    drops_from: Option<Instant>,
    settled: VecDeque<Outcome>,
}

impl OwnedJobs {
    pub fn new(
        owner: Owner,
        failures: &FailureConfig,
        when_full: WhenFull,
        needs_outcomes: Option<&'static str>,
    ) -> anyhow::Result<Self> {
        let joblog = failures.joblog.as_deref().map(|path| JobLog::open(path, None)).transpose()?;
        let [failed_path, joblog_path] =
            [&failures.file, &failures.joblog].map(|path| path.as_ref()?.canonicalize().ok());
        ensure!(
            failed_path.is_none() || failed_path != joblog_path,
            "--failed and --joblog need different files"
        );
        Ok(Self {
            owner,
            joblog: joblog.map(JobLogWriter::start).transpose()?,
            failed: failures
                .file
                .as_deref()
                .map(|path| FailedFile::create(path, failures))
                .transpose()?,
            needs_outcomes: needs_outcomes.or(failures.first_flag()),
            logs_failures: failures.are_logged,
            drops_from: (when_full == WhenFull::Drop).then(|| Instant::now() + NO_DROP_PERIOD),
            settled: VecDeque::new(),
        })
    }

    /// Acts on the packets that have arrived, and on the time.
    pub fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.owner.advance(now);
        match self.needs_outcomes {
            Some(flag) if self.owner.dispatcher().workers().hands_off => Err(refusal(flag)),
            _ => Ok(self.collect_settled()?),
        }
    }

    pub fn room(&self) -> Room {
        match self.drops_from {
            Some(time) if Instant::now() >= time => Room::UNLIMITED,
            _ => self.room_in_queue().min(self.owner.read_ahead()),
        }
    }

    /// Queues jobs that fit in its `room`, and returns how many of them it has dropped.
    pub fn put(&mut self, mut jobs: Jobs) -> u64 {
        jobs.needs_outcome |= self.needs_outcomes.is_some();
        let room = if self.drops_from.is_some() { self.room_in_queue() } else { Room::UNLIMITED };
        jobs.take_front(room).into_iter().for_each(|fitting| self.owner.put(fitting));
        let dropped = jobs.len();
        self.settled.extend((dropped > 0).then(|| drop_for_lack_of_room(jobs)));
        dropped
    }

    /// Logs the jobs that have failed for good, and queues every final outcome for `next_outcome`.
    pub fn collect_settled(&mut self) -> anyhow::Result<()> {
        let mut outcomes = Vec::from_iter(std::iter::from_fn(|| self.owner.next_outcome()));
        if self.logs_failures {
            outcomes.chunk_by(is_same_failure).for_each(log_failure);
        }
        let Some(joblog) = &mut self.joblog else { return self.write_failed(outcomes) };
        joblog.add(std::mem::take(&mut outcomes));
        let result = loop {
            match joblog.next_written() {
                Ok(Some(written)) => outcomes.extend(written),
                other => break other,
            }
        };
        if result.is_err() {
            // The tool now closes. Its jobs have still ended, and must not run again.
            outcomes.extend(self.joblog.take().into_iter().flat_map(JobLogWriter::abandon));
        }
        self.write_failed(outcomes).and(result.map(drop))
    }

    fn write_failed(&mut self, mut outcomes: Vec<Outcome>) -> anyhow::Result<()> {
        if let Some(file) = &mut self.failed {
            let is_failure = |outcome: &mut Outcome| matches!(outcome.verdict, Verdict::Failed(_));
            let failures = Vec::from_iter(outcomes.extract_if(.., is_failure));
            if !failures.is_empty() {
                file.add(failures);
            }
        }
        self.settled.extend(outcomes);
        while let Some(file) = &mut self.failed {
            match file.next_written() {
                Ok(Some(outcomes)) => self.settled.extend(outcomes),
                Ok(None) => break,
                Err(error) => {
                    // The tool now closes, and must not wait for the file while it does.
                    self.settled
                        .extend(self.failed.take().into_iter().flat_map(FailedFile::abandon));
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    pub fn next_outcome(&mut self) -> Option<Outcome> {
        self.settled.pop_front()
    }

    /// All the work is done, so the file of `--failed` must hold only this run's jobs.
    pub fn finish_run(&mut self) {
        self.failed.iter_mut().for_each(FailedFile::forget_earlier_run);
    }

    pub fn is_written(&self) -> bool {
        self.failed.iter().all(FailedFile::is_idle) && self.unwritten() == Load::ZERO
    }

    /// Every job that has no final outcome yet, or that waits to be written to a file.
    pub fn held(&self) -> Load {
        self.owner.held() + self.unwritten()
    }

    /// Why its jobs cannot go although there are receivers, if that is so.
    pub fn waiting(&self) -> Option<Wait> {
        let for_outcome = self.owner.lacks_confirming_receiver().then(|| {
            let flag = self.needs_outcomes.unwrap_or("the producer");
            WaitKind::NoWorker.because(format!(
                "{flag} needs to learn how each job ends, and a standard PUSH/PULL receiver cannot \
                 tell; waiting for a `fanpipe-consumer` without -m plain"
            ))
        });
        for_outcome.or_else(|| {
            self.owner.lacks_worker_for_block().then(|| {
                WaitKind::NoWorker.because(
                    "the next job is a block (--block), which no worker in reach can take; waiting \
                     for a newer `fanpipe-consumer`, with no older device on the way",
                )
            })
        })
    }

    fn room_in_queue(&self) -> Room {
        // Taking no new jobs is what bounds the queue of a file that has stalled.
        let (mark, unwritten) = (self.owner.dispatcher().mark(), self.unwritten());
        let is_full = unwritten != Load::ZERO
            && (unwritten.messages >= mark.messages || unwritten.bytes >= mark.bytes);
        if is_full { Room::under(mark, unwritten) } else { self.owner.room() }
    }

    fn unwritten(&self) -> Load {
        self.failed.as_ref().map_or(Load::ZERO, FailedFile::unwritten)
            + self.joblog.as_ref().map_or(Load::ZERO, JobLogWriter::unwritten)
    }
}

/// The error for a flag that needs final outcomes, when a receiver answers before it has them.
fn refusal(flag: &str) -> Halt {
    let alternative = match flag {
        "--results" | "-k" | "--tag" | "--line-buffer" | "--stdout" | "--stderr" => {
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
