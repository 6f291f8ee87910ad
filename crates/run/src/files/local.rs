//! The local worker's side. The files are used where they are, but a job ends as it would on a host.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::Context;
use fanpipe_consumer::JobFiles;
use fanpipe_format::template::Values;
use fanpipe_protocol::{Jobs, Outcome, Ticket, Verdict};

use super::cleaner::{Removal, remove};
use super::paths::{Paths, find, parents};

pub struct LocalFiles {
    paths: Paths,
    /// For each running job, the outputs that did not exist before it.
    new_outputs: Mutex<HashMap<Ticket, Vec<PathBuf>>>,
}

impl LocalFiles {
    pub fn new(paths: Paths) -> Self {
        Self { paths, new_outputs: Mutex::default() }
    }

    /// What a failed attempt has made must not pass for the work of the next.
    fn end(&self, job: Ticket, has_succeeded: bool) {
        let outputs = self.new_outputs().remove(&job).filter(|_| !has_succeeded);
        for path in outputs.into_iter().flatten() {
            if let Err(error) = remove(&path, Removal::Whole) {
                log::warn!("cannot remove {path:?}, which a failed job has left: {error}");
            }
        }
    }

    fn new_outputs(&self) -> MutexGuard<'_, HashMap<Ticket, Vec<PathBuf>>> {
        self.new_outputs.lock().expect("no holder panics")
    }
}

impl JobFiles for LocalFiles {
    fn prepare(&self, job: &Jobs) -> anyhow::Result<()> {
        // A persistent program that crashes is given its jobs again.
        self.end(job.ticket, false);
        let values = Values::first(job);
        self.paths.copies(&values)?.iter().try_for_each(|path| find("copy", path))?;
        let mut outputs = self.paths.fetches(&values)?;
        for folder in outputs.iter().filter_map(|path| parents(path).next()) {
            fs::create_dir_all(folder).with_context(|| format!("cannot create {folder:?}"))?;
        }
        outputs.retain(|path| path.symlink_metadata().is_err());
        self.new_outputs().insert(job.ticket, outputs);
        Ok(())
    }

    fn finish(&self, Outcome { jobs, verdict, .. }: &mut Outcome) {
        self.paths.require_outputs(jobs, verdict);
        (0..jobs.len()).for_each(|at| self.end(jobs.ticket.after(at), *verdict == Verdict::Done));
    }
}
