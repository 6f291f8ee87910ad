//! Reads a job log, and appends to it.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use fanpipe_format::frames::Job;
use fanpipe_protocol::{Outcome, Verdict};

use super::row::{self, Row, VERSION};
use super::successes::{Successes, SuccessesBuilder};

/// The log is read in blocks of this size, and written at the latest when one has gathered.
const BLOCK: usize = 64 * 1024;

pub struct JobLog {
    path: PathBuf,
    file: File,
    unwritten: Vec<u8>,
}

impl JobLog {
    /// Opens the file for appending, and creates it if needed. Existing rows are never changed.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.with_context(|| format!("cannot open --joblog {}", path.display()))?;
        let mut last = *b"\n";
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        // If the last row was cut short, a newline keeps it apart from the next.
        let unwritten = if last == *b"\n" { Vec::new() } else { b"\n".to_vec() };
        let log = Self { path: path.into(), file, unwritten };
        // Checking the first lines keeps rows from being appended to a file that is not a job log.
        log.read_lines(2)?;
        Ok(log)
    }

    pub fn read_successes(&self) -> anyhow::Result<Successes> {
        if self.file.metadata()?.len() == 0 {
            log::info!("{} has no rows yet, so no job is skipped", self.path.display());
        }
        self.read_lines(usize::MAX)
    }

    fn read_lines(&self, most: usize) -> anyhow::Result<Successes> {
        let mut successes = SuccessesBuilder::default();
        if self.file.metadata()?.is_file() {
            (&self.file).rewind()?;
            let (mut lines, mut line) = (BufReader::with_capacity(BLOCK, &self.file), Vec::new());
            for number in 1..=most {
                let place =
                    || format!("cannot use --joblog {}: line {number}", self.path.display());
                line.clear();
                if lines.read_until(b'\n', &mut line).with_context(place)? == 0 {
                    break;
                }
                row::read(&line, |frames| successes.add(frames)).with_context(place)?;
            }
        }
        Ok(successes.finish())
    }

    pub fn add(&mut self, outcome: &Outcome, ended: SystemTime) -> anyhow::Result<()> {
        let Outcome { jobs, verdict, detail } = outcome;
        let (word, reason) = match verdict {
            Verdict::Done => ("done", None),
            Verdict::Sent => ("sent", None),
            Verdict::Stored => ("stored", None),
            Verdict::Failed(reason) => ("failed", Some(reason.as_str())),
            _ => return Ok(()),
        };
        let start = ended.checked_sub(detail.duration).unwrap_or(ended).max(SystemTime::UNIX_EPOCH);
        let start = humantime::format_rfc3339_millis(start).to_string();
        for (job, index) in jobs.batch.iter().zip(0..) {
            let row = Row {
                version: VERSION,
                job: Job::of(job),
                id: jobs.id.after(index).to_string(),
                worker: &detail.worker_name,
                attempt: jobs.history.attempt,
                start: &start,
                duration: detail.duration.as_micros() as f64 / 1e6,
                outcome: word,
                reason,
            };
            serde_json::to_writer(&mut self.unwritten, &row)?;
            self.unwritten.push(b'\n');
            if self.unwritten.len() >= BLOCK {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        let written = self.file.write_all(&self.unwritten);
        self.unwritten.clear();
        written.with_context(|| format!("cannot write --joblog {}", self.path.display()))
    }
}
