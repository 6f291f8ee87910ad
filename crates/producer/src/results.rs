//! Writes what became of each job: first its output, and then its row in the job log.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::SystemTime;

use fanpipe_core::{Halt, above_progress, unbuffered_stdout, wake};
use fanpipe_message::Outcome;

use crate::joblog::JobLog;

/// Roughly the memory that an entry takes, apart from its jobs and their output.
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

/// Orders the outcomes for `-k`, and writes them on a thread of its own, so that a blocked stdout
/// does not stop the heartbeats.
pub struct ResultWriter {
    keep_order: bool,
    /// Entries that wait for earlier ones, by their place in the input.
    out_of_order: BTreeMap<u64, Entry>,
    next_index: u64,
    /// The weight of all entries that have not been written yet.
    held: u64,
    /// While `held` is above this, no new job starts.
    mark: u64,
    to_write: Sender<Entry>,
    written: Receiver<Result<u64, Halt>>,
}

impl ResultWriter {
    pub fn start(keep_order: bool, mut joblog: Option<JobLog>, mark: u64) -> io::Result<Self> {
        let mut stdout = unbuffered_stdout()?;
        // Both channels are bounded, because no new job starts while `held` is above the mark.
        let (to_write, entries) = mpsc::channel();
        let (report, written) = mpsc::channel();
        fanpipe_core::start_thread("results", move || {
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

    /// Writes the entries that wait for earlier jobs, because those jobs will never finish.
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

/// Writes the entries and returns their weight. A job's row is written after its output, so that
/// `--resume` never skips a job whose output nobody saw.
fn write(
    entries: impl Iterator<Item = Entry>,
    stdout: &mut File,
    joblog: &mut Option<JobLog>,
) -> Result<u64, Halt> {
    let mut weight = 0;
    for entry in entries {
        let detail = &entry.outcome.detail;
        if detail.output_size() > 0 {
            // Stdout may block for a long time, so the earlier rows are flushed first.
            joblog.iter_mut().try_for_each(JobLog::flush)?;
            stdout.write_all(&detail.stdout).map_err(Halt::from_stdout)?;
            if !detail.stderr.is_empty() {
                // A broken stderr does not make the job a failure.
                let _ = above_progress(|| io::stderr().write_all(&detail.stderr));
            }
        }
        joblog.iter_mut().try_for_each(|log| log.add(&entry.outcome, entry.ended))?;
        weight += entry.weight();
    }
    joblog.iter_mut().try_for_each(JobLog::flush)?;
    Ok(weight)
}
