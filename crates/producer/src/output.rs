//! Writes what became of each job: first its output, and then its row in the job log.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

use fanpipe_core::{Halt, above_progress, unbuffered_stdout};
use fanpipe_message::Outcome;

use crate::joblog::JobLog;

/// Roughly the memory that an entry takes, apart from its jobs and their output.
const ENTRY_WEIGHT: u64 = 512;

/// Small results share one write of up to this size. A pipe on Linux takes that much whole or not
/// at all, so a reader that stalls has not seen results whose rows are still held back.
const SHARED_WRITE: usize = 4096;

pub struct Entry {
    pub outcome: Outcome,
    ended: SystemTime,
}

impl Entry {
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, ended: SystemTime::now() }
    }

    /// The place of its first job in the input.
    pub fn index(&self) -> u64 {
        self.outcome.jobs.ticket.index
    }

    pub fn weight(&self) -> u64 {
        ENTRY_WEIGHT + self.outcome.jobs.batch.load().bytes + self.outcome.detail.output_size()
    }
}

pub struct Output {
    stdout: BufWriter<File>,
    joblog: Option<JobLog>,
}

impl Output {
    pub fn new(joblog: Option<JobLog>) -> io::Result<Self> {
        Ok(Self { stdout: BufWriter::with_capacity(SHARED_WRITE, unbuffered_stdout()?), joblog })
    }

    /// Writes the entries, and leaves nothing in a buffer.
    pub fn write(&mut self, entries: &[Entry]) -> Result<(), Halt> {
        let mut unlogged = 0;
        for (index, entry) in entries.iter().enumerate() {
            let detail = &entry.outcome.detail;
            let fits = self.stdout.buffer().len() + detail.stdout.len() < SHARED_WRITE;
            if !fits || !detail.stderr.is_empty() {
                // This entry may block for a long time, so the earlier ones are finished first.
                self.finish(&entries[unlogged..index])?;
                unlogged = index;
            }
            self.stdout.write_all(&detail.stdout).map_err(Halt::from_stdout)?;
            if !detail.stderr.is_empty() {
                self.stdout.flush().map_err(Halt::from_stdout)?;
                // A broken stderr does not make the job a failure.
                let _ = above_progress(|| io::stderr().write_all(&detail.stderr));
            }
            if self.stdout.buffer().is_empty() {
                self.add_rows(&entries[unlogged..=index])?;
                unlogged = index + 1;
            } else if unlogged == index {
                self.joblog.iter_mut().try_for_each(JobLog::flush)?;
            }
        }
        self.finish(&entries[unlogged..])
    }

    /// A job's row is written after its output, so that `--resume` never skips a job whose output
    /// nobody saw.
    fn finish(&mut self, printed: &[Entry]) -> Result<(), Halt> {
        self.stdout.flush().map_err(Halt::from_stdout)?;
        self.add_rows(printed)?;
        Ok(self.joblog.iter_mut().try_for_each(JobLog::flush)?)
    }

    fn add_rows(&mut self, entries: &[Entry]) -> anyhow::Result<()> {
        let Some(log) = &mut self.joblog else { return Ok(()) };
        entries.iter().try_for_each(|entry| log.add(&entry.outcome, entry.ended))
    }
}
