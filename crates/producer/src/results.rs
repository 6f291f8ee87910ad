//! Writes down what became of each job: first its result, then its row in the job log.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::SystemTime;

use fanpipe_core::{Halt, above_progress, unbuffered_stdout, wake};
use fanpipe_message::Outcome;

use crate::joblog::JobLog;

/// About what an entry takes in memory, beside its jobs and their output.
const ENTRY_WEIGHT: u64 = 512;

struct Entry {
    outcome: Outcome,
    ended: SystemTime,
}

impl Entry {
    fn weight(&self) -> u64 {
        ENTRY_WEIGHT + self.outcome.jobs.batch.load().bytes + self.outcome.detail.output_size()
    }
}

/// Writes on a thread of its own, so that a blocked stdout does not stop the heartbeats.
pub struct ResultWriter {
    keep_order: bool,
    /// Entries that wait for earlier ones, by their place in the input.
    out_of_order: BTreeMap<u64, Entry>,
    next_index: u64,
    /// The weight of all that is not written yet.
    held: u64,
    mark: u64,
    to_write: Sender<Entry>,
    written: Receiver<Result<u64, Halt>>,
}

impl ResultWriter {
    pub fn start(keep_order: bool, mut joblog: Option<JobLog>, mark: u64) -> io::Result<Self> {
        let mut stdout = unbuffered_stdout()?;
        // No new job starts past the mark, which bounds both channels.
        let (to_write, entries) = mpsc::channel();
        let (report, written) = mpsc::channel();
        std::thread::Builder::new().name("results".into()).spawn(move || {
            while let Ok(first) = entries.recv() {
                let waiting = std::iter::once(first).chain(entries.try_iter().take(1000));
                let _ = report.send(write(waiting, &mut stdout, &mut joblog));
                wake();
            }
        })?;
        let out_of_order = BTreeMap::new();
        Ok(Self { keep_order, out_of_order, next_index: 0, held: 0, mark, to_write, written })
    }

    pub fn push(&mut self, outcome: Outcome) {
        let entry = Entry { outcome, ended: SystemTime::now() };
        self.held += entry.weight();
        self.out_of_order.insert(entry.outcome.jobs.ticket.index, entry);
        self.release();
    }

    /// Stops waiting for jobs that will not finish any more.
    pub fn stop_ordering(&mut self) {
        self.keep_order = false;
        self.release();
    }

    pub fn advance(&mut self) -> Result<(), Halt> {
        for weight in self.written.try_iter() {
            self.held -= weight?;
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.held > self.mark
    }

    pub fn is_written(&self) -> bool {
        self.held == 0
    }

    fn release(&mut self) {
        while let Some(first) = self.out_of_order.first_entry()
            && (!self.keep_order || *first.key() == self.next_index)
        {
            self.next_index += first.get().outcome.jobs.len();
            let _ = self.to_write.send(first.remove());
        }
    }
}

/// Returns the weight of the entries. A row comes after its result, so that `--resume` never skips
/// a job whose result nobody saw.
fn write(
    entries: impl Iterator<Item = Entry>,
    stdout: &mut File,
    joblog: &mut Option<JobLog>,
) -> Result<u64, Halt> {
    let mut weight = 0;
    for entry in entries {
        let detail = &entry.outcome.detail;
        if detail.output_size() > 0 {
            // Stdout may block for long, and the rows so far must not wait for that.
            joblog.iter_mut().try_for_each(JobLog::flush)?;
            stdout.write_all(&detail.stdout).map_err(Halt::from_stdout)?;
            if !detail.stderr.is_empty() {
                // A job is none the worse for a broken stderr.
                let _ = above_progress(|| io::stderr().write_all(&detail.stderr));
            }
        }
        joblog.iter_mut().try_for_each(|log| log.add(&entry.outcome, entry.ended))?;
        weight += entry.weight();
    }
    joblog.iter_mut().try_for_each(JobLog::flush)?;
    Ok(weight)
}
