//! Watches every job, and names the first promise that is broken.

use std::collections::BTreeMap;

use fanpipe_message::{JobId, Jobs, Outcome, Verdict};

#[derive(Default)]
pub struct Referee {
    jobs: BTreeMap<JobId, Record>,
    pub reruns: u64,
    pub breach: Option<String>,
}

#[derive(Default)]
struct Record {
    attempts_run: Vec<u32>,
    /// Failures and broken connections, each of which allows one more run.
    excuses: usize,
    has_succeeded: bool,
    is_settled: bool,
}

pub fn ids(jobs: &Jobs) -> impl Iterator<Item = JobId> + use<> {
    let first = jobs.id;
    (0..jobs.len()).map(move |index| first.after(index))
}

impl Referee {
    pub fn check(&mut self, holds: bool, breach: impl FnOnce() -> String) {
        if !holds {
            self.breach.get_or_insert_with(breach);
        }
    }

    pub fn started(&mut self, job: &Jobs) {
        let (id, attempt) = (job.id, job.history.attempt);
        let record = self.jobs.entry(id).or_default();
        let is_excused = record.attempts_run.len() <= record.excuses;
        let is_new_attempt = !record.attempts_run.contains(&attempt);
        self.reruns += u64::from(!record.attempts_run.is_empty());
        record.attempts_run.push(attempt);
        self.check(is_excused, || format!("{id} ran twice with no loss or failure"));
        self.check(is_new_attempt, || format!("{id} ran twice as attempt {attempt}"));
        let is_intact = job.batch.first().joined() == id.position.to_string().as_bytes();
        self.check(is_intact, || format!("{id} holds another job's text"));
    }

    pub fn succeeded(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().has_succeeded = true;
    }

    pub fn excuse(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().excuses += 1;
    }

    pub fn settled(&mut self, outcome: &Outcome) {
        for id in ids(&outcome.jobs) {
            let record = self.jobs.entry(id).or_default();
            let is_true = match outcome.verdict {
                Verdict::Done => record.has_succeeded,
                _ => record.excuses > 0,
            };
            let is_first = !std::mem::replace(&mut record.is_settled, true);
            self.check(is_first, || format!("{id} was settled twice"));
            self.check(is_true, || {
                format!("{id} was settled as {:?} for no reason", outcome.verdict)
            });
        }
    }

    pub fn is_settled(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|record| record.is_settled)
    }
}
