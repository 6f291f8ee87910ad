//! The local worker's side. The files are used where they are, but a job ends as it would on a host.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::Context;
use fanpipe_consumer::{Fault, JobFiles};
use fanpipe_format::template::Values;
use fanpipe_protocol::{Jobs, Outcome, Ticket, Verdict};

use super::cleaner::{Removal, remove};
use super::lease;
use super::outputs::Outputs;
use super::paths::{Paths, look_at};

pub struct LocalFiles {
    paths: Paths,
    running: Mutex<BTreeMap<Ticket, Prepared>>,
}

struct Prepared {
    outputs: Outputs,
    /// The outputs that did not exist before the job.
    new_paths: Vec<PathBuf>,
}

impl LocalFiles {
    pub fn new(paths: Paths) -> Self {
        Self { paths, running: Mutex::default() }
    }

    /// What a failed attempt has made must not pass for the work of the next.
    fn end(&self, job: Ticket, has_succeeded: bool) {
        let failed = self.running().remove(&job).filter(|_| !has_succeeded);
        for path in failed.into_iter().flat_map(|job| job.new_paths) {
            if let Err(error) = remove(&path, Removal::Whole) {
                log::warn!("cannot remove {path:?}, which a failed job has left: {error}");
            }
        }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<Ticket, Prepared>> {
        self.running.lock().expect("no holder panics")
    }
}

impl JobFiles for LocalFiles {
    fn prepare(&self, job: &Jobs) -> Result<(), Fault> {
        // A persistent program that crashes is given its jobs again.
        self.end(job.ticket, false);
        let values = Values::first(job);
        self.paths.find_copies(&values)?;
        let mut new_paths = Vec::new();
        for path in self.paths.fetches(&values)? {
            let made = lease::make_lasting_parents(&path).and_then(|()| lease::revoke(&path));
            let found = made.and_then(|()| look_at(&path));
            if found.with_context(|| format!("cannot make room for {path:?}"))?.is_none() {
                new_paths.push(path);
            }
        }
        let outputs = Outputs::note(&self.paths, &values)?;
        self.running().insert(job.ticket, Prepared { outputs, new_paths });
        Ok(())
    }

    fn finish(&self, Outcome { jobs, verdict, .. }: &mut Outcome) {
        // A host that shares this folder, and was given up, may have come back during the job.
        let mut fetched = Values::of(jobs, 0).flat_map(|job| self.paths.fetches(&job)).flatten();
        if *verdict == Verdict::Done
            && let Err(error) = fetched.try_for_each(|path| lease::revoke(&path))
        {
            *verdict =
                Verdict::Failed(format!("cannot revoke a host's lease on a result: {error}"));
        }
        self.running().range(jobs.tickets()).for_each(|(_, job)| job.outputs.require(verdict));
        (0..jobs.len()).for_each(|at| self.end(jobs.ticket.after(at), *verdict == Verdict::Done));
    }
}
