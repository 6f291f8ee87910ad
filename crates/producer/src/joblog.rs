//! `--joblog` and `--resume`: a row of JSON for each finished job.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use fanpipe_core::format::frames::{self, Frame};
use fanpipe_message::{Message, Outcome, Verdict};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Every row starts with these bytes. A row that was cut short starts with a prefix of them.
const ROW_START: &[u8] = br#"{"version":"#;

const SUCCESSES: [&str; 3] = ["done", "sent", "stored"];

/// Rows are written at the latest when this many bytes have gathered.
const BLOCK: usize = 64 * 1024;

#[derive(Serialize)]
struct Row<'a> {
    version: u32,
    job: Job<'a>,
    id: String,
    worker: &'a str,
    attempt: u32,
    start: &'a str,
    duration: f64,
    outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

/// What `--resume` needs of a row.
#[derive(Deserialize)]
struct PastRow {
    version: u32,
    job: Option<Job<'static>>,
    outcome: Option<String>,
}

/// A job of one frame is written without array brackets, so that `jq -r .job` prints it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Job<'a> {
    Many(Vec<Frame<'a>>),
    One(Frame<'a>),
}

impl<'a> Job<'a> {
    fn of(message: Message<'a>) -> Self {
        let mut frames = frames::to_json(message);
        if frames.len() == 1 { Self::One(frames.remove(0)) } else { Self::Many(frames) }
    }

    fn into_frames(self) -> anyhow::Result<Vec<Vec<u8>>> {
        match self {
            Self::One(frame) => Ok(vec![frame.into_bytes()?]),
            Self::Many(frames) => frames.into_iter().map(Frame::into_bytes).collect(),
        }
    }
}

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
        let mut successes = Successes::default();
        if self.file.metadata()?.is_file() {
            (&self.file).rewind()?;
            for (line, number) in BufReader::new(&self.file).split(b'\n').take(most).zip(1u64..) {
                (line.map_err(Into::into).and_then(|line| successes.add_row(&line))).with_context(
                    || format!("cannot use --joblog {}: line {number}", self.path.display()),
                )?;
            }
        }
        Ok(successes)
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

/// How often each job has succeeded before.
#[derive(Default)]
pub struct Successes(HashMap<Box<[u8]>, u64>);

impl Successes {
    /// Uses up one earlier success of this job, and returns whether there was one. A job that
    /// appears three times in the input and has succeeded twice therefore runs once more.
    pub fn consume(&mut self, job: Message<'_>) -> bool {
        let left = self.0.get_mut(&key(job.frames())).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }

    fn add_row(&mut self, line: &[u8]) -> anyhow::Result<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let row: PastRow = match serde_json::from_slice(line) {
            Ok(row) => row,
            Err(error) if error.is_data() && line.starts_with(b"{") => bail!("{error}"),
            // An empty line is ignored, and so is a row that was cut short by a kill.
            Err(_) if line.iter().zip(ROW_START).all(|(a, b)| a == b) => {
                return Ok(());
            }
            Err(_) => bail!("it is not a row of a job log, which is JSON lines in UTF-8"),
        };
        ensure!(row.version <= VERSION, "it has format version {}; upgrade fanpipe", row.version);
        let (job, outcome) = row.job.zip(row.outcome).context("it lacks its job or its outcome")?;
        if SUCCESSES.iter().any(|word| outcome.eq_ignore_ascii_case(word)) {
            *self.0.entry(key(job.into_frames()?)).or_default() += 1;
        } else {
            ensure!(outcome.eq_ignore_ascii_case("failed"), "{outcome:?} is not an outcome");
        }
        Ok(())
    }
}

fn key<F: AsRef<[u8]>>(frames: impl IntoIterator<Item = F>) -> Box<[u8]> {
    let mut key = Vec::new();
    for frame in frames {
        key.extend((frame.as_ref().len() as u32).to_ne_bytes());
        key.extend(frame.as_ref());
    }
    key.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_may_be_torn_anywhere() {
        let row = r#"{"version":1,"job":["é\n",{"hex":"ff"}],"duration":1.5e-6,"outcome":"done"}"#;
        let mut successes = Successes::default();
        for length in 0..=row.len() {
            successes.add_row(&row.as_bytes()[..length]).unwrap();
        }
        assert_eq!(Vec::from_iter(successes.0.into_values()), [1]);
    }
}
