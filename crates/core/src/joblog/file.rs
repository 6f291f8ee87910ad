//! Reads a job log, and appends to it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use fanpipe_format::frames::Job;
use fanpipe_os::signals;
use fanpipe_protocol::{Outcome, Verdict};
use rustix::fs::{Mode, OFlags, fcntl_setfl};
use rustix::io::Errno;

use super::command::{Command, CommandCheck};
use super::row::{self, Past, Row, Takeover, VERSION};
use super::successes::{Successes, SuccessesBuilder};

/// The log is read in blocks of this size, and written at the latest when one has gathered.
const BLOCK: usize = 64 * 1024;

/// How often to look whether a FIFO has got a reader.
const READER_INTERVAL: Duration = Duration::from_millis(20);

/// An open job log.
pub struct JobLog {
    path: PathBuf,
    file: File,
    unwritten: Vec<u8>,
    command: Option<Command>,
}

impl JobLog {
    /// Opens the file for appending, and creates it if needed. Existing rows are never changed.
    /// `command` is what does the jobs, if that is known.
    pub fn open(path: &Path, command: Option<&[OsString]>) -> anyhow::Result<Self> {
        let file =
            open_file(path).with_context(|| format!("cannot open --joblog {}", path.display()))?;
        let mut last = *b"\n";
        let metadata = file.metadata()?;
        if let Some(end) = metadata.len().checked_sub(1).filter(|_| metadata.is_file()) {
            file.read_exact_at(&mut last, end)?;
        }
        // If the last row was cut short, a newline keeps it apart from the next.
        let unwritten = if last == *b"\n" { Vec::new() } else { b"\n".to_vec() };
        let command = command.map(Command::new).transpose()?;

        let log = Self { path: path.into(), file, unwritten, command };
        // Checking the first lines keeps rows from being appended to a file that is not a job log.
        log.read_lines(2, |_| Ok(()))?;
        Ok(log)
    }

    /// The successes that a run skips. If it takes over another command's, the log records that.
    pub fn resume(&mut self, anyway: bool) -> anyhow::Result<Successes> {
        let (successes, takes_over) = self.read_successes(anyway)?;
        if let Some(command) = self.command.as_ref().filter(|_| takes_over) {
            let row = Takeover { version: VERSION, command: &command.json, resumed_anyway: true };
            serde_json::to_writer(&mut self.unwritten, &row)?;
            self.unwritten.push(b'\n');
            self.flush()?;
        }
        Ok(successes)
    }

    /// Also returns whether some of them are another command's, which is an error unless `anyway`.
    pub fn read_successes(&self, anyway: bool) -> anyhow::Result<(Successes, bool)> {
        if self.file.metadata()?.len() == 0 {
            log::info!("{} lists no jobs yet, so no job is skipped", self.path.display());
        }
        let mut successes = SuccessesBuilder::default();
        let (mut check, mut doer) = (CommandCheck::new(self.command.as_ref()), None);
        self.read_lines(usize::MAX, |Past { job, command }| {
            let other = check.other(command)?;
            match (job, &other) {
                (Some(job), None) => successes.add(job.frames, job.id, job.is_success),
                (Some(job), Some(_)) if job.is_success => successes.add_foreign(job.frames, job.id),
                (Some(_), Some(_)) => return Ok(()),
                (None, None) => successes.take_over(),
                (None, Some(_)) => successes.disown(),
            }
            doer = other.or(doer.take());
            Ok(())
        })?;
        let takes_over = successes.has_foreign();
        if let Some((own, other)) = self.command.as_ref().zip(doer)
            && takes_over
            && !anyway
        {
            bail!(
                "jobs in {} were done by `{}`, but the command is now `{}`; to run every job again, \
                 give --joblog a new file; to skip those jobs all the same, add --resume-anyway",
                self.path.display(),
                other.line(),
                own.line()
            );
        }
        successes.take_over();
        Ok((successes.finish(), takes_over))
    }

    fn read_lines(
        &self,
        most: usize,
        mut on_row: impl FnMut(Past<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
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
                row::read(&line, &mut on_row).with_context(place)?;
            }
        }
        Ok(())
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
                job: Job::of(job.label()),
                id: jobs.id.after(index).to_string(),
                worker: &detail.worker_name,
                attempt: jobs.history.attempt,
                start: &start,
                duration: detail.duration.as_micros() as f64 / 1e6,
                outcome: word,
                reason,
                command: self.command.as_ref().map(|command| &*command.json),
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

/// A pipe is opened only for writing. As a reader of its own, the tool would never learn that the
/// real one has left, and would wait for ever once the pipe was full.
fn open_file(path: &Path) -> io::Result<File> {
    if !path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        return File::options().read(true).append(true).create(true).open(path);
    }
    // An `open` that blocks until there is a reader would not return for Ctrl-C.
    let open = || {
        rustix::fs::open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
    };
    let lacks_reader = |pipe: &Result<_, _>| matches!(pipe, Err(Errno::NXIO));
    let mut pipe = open();
    if lacks_reader(&pipe) {
        log::info!("waiting for a program to read --joblog {}", path.display());
    }
    while lacks_reader(&pipe) {
        if signals::received() > 0 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        std::thread::sleep(READER_INTERVAL);
        pipe = open();
    }
    let pipe = pipe?;
    fcntl_setfl(&pipe, OFlags::empty())?;
    Ok(pipe.into())
}
