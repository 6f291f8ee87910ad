//! Watches every job, and names the first promise that is broken.

use std::collections::BTreeMap;
use std::time::Instant;

use fanpipe_protocol::{JobId, Jobs, Load, Outcome, Verdict};

#[derive(Default)]
pub struct Checker {
    jobs: BTreeMap<JobId, Record>,
    pub reruns: u64,
    /// How many jobs their producers know to have succeeded.
    pub done: u64,
    /// How many jobs have gone to standard receivers.
    pub sent: u64,
    /// The positions of the jobs that have failed for good.
    pub failed: Vec<u64>,
    /// The positions of the jobs that were dropped, because they were cancelled.
    pub dropped: Vec<u64>,
    /// How often a slot was given one or more jobs.
    pub starts: u64,
    /// When each attempt of a job has started.
    pub start_times: Vec<Instant>,
    /// How many `JOBS` packets have crossed the network.
    pub jobs_packets: u64,
    /// How many pieces of output the producers have read.
    pub pieces: u64,
    /// The queue of each producer that has ended.
    pub producers_ended: Vec<fanpipe_protocol::QueueName>,
    /// The queue of each run.
    pub queues: std::collections::BTreeMap<u64, fanpipe_protocol::QueueName>,
    pub violation: Option<String>,
}

#[derive(Default)]
struct Record {
    attempts_run: Vec<u32>,
    /// Failures and broken connections, each of which allows one more run.
    reruns_allowed: usize,
    has_succeeded: bool,
    is_settled: bool,
}

pub fn ids(jobs: &Jobs) -> impl Iterator<Item = JobId> + use<> {
    let first = jobs.id;
    (0..jobs.len()).map(move |index| first.after(index))
}

/// One job may be heavier than the mark, and all jobs here have the least weight.
pub fn is_within(mark: Load, held: Load) -> bool {
    held.messages <= mark.messages && held.bytes <= mark.bytes.max(Load::of_one(0).bytes)
}

impl Checker {
    pub fn check(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(violation);
        }
    }

    pub fn started(&mut self, job: &Jobs) {
        let (id, attempt) = (job.id, job.history.attempt);
        let has_stayed = self.queues.get(&id.run) == Some(&job.place.queue);
        self.check(has_stayed, || format!("job {id} has left its queue"));
        let record = self.jobs.entry(id).or_default();
        let is_allowed = record.attempts_run.len() <= record.reruns_allowed;
        let is_new_attempt = !record.attempts_run.contains(&attempt);
        self.reruns += u64::from(!record.attempts_run.is_empty());
        record.attempts_run.push(attempt);
        self.check(is_allowed, || format!("{id} ran twice with no loss or failure"));
        self.check(is_new_attempt, || format!("{id} ran twice as attempt {attempt}"));
        let is_intact = job.batch.first().label().joined() == id.position.to_string().as_bytes();
        self.check(is_intact, || format!("{id} holds another job's text"));
    }

    /// The job was sent to a program, but has not run there after all.
    pub fn given_back(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().attempts_run.pop();
    }

    pub fn succeeded(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().has_succeeded = true;
    }

    /// A standard receiver has been given this job.
    pub fn sent(&mut self, job: &Jobs) {
        self.sent += 1;
        self.succeeded(job.id);
        self.check(!job.needs_outcome, || format!("{} went to a standard receiver", job.id));
    }

    pub fn has_succeeded(&self, position: u64) -> bool {
        self.jobs.iter().any(|(id, record)| id.position == position && record.has_succeeded)
    }

    pub fn allow_rerun(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().reruns_allowed += 1;
    }

    pub fn settled(&mut self, outcome: &Outcome) {
        for id in ids(&outcome.jobs) {
            let record = self.jobs.entry(id).or_default();
            let is_true = match outcome.verdict {
                Verdict::Done | Verdict::Sent => record.has_succeeded,
                // The producer knows which jobs it has cancelled, and checks that.
                Verdict::Dropped => true,
                _ => record.reruns_allowed > 0,
            };
            self.done += u64::from(outcome.verdict == Verdict::Done);
            match outcome.verdict {
                Verdict::Failed(_) => self.failed.push(id.position),
                Verdict::Dropped => self.dropped.push(id.position),
                _ => {}
            }
            let is_first = !std::mem::replace(&mut record.is_settled, true);
            self.check(is_first, || format!("{id} was settled twice"));
            self.check(is_true, || {
                format!("{id} was settled as {:?} for no reason", outcome.verdict)
            });
        }
    }
}
