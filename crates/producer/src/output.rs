//! Writes what became of each job: first its output, and then its row in the job log.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use fanpipe_core::Halt;
use fanpipe_core::modes::{is_same_failure, log_failure};
use fanpipe_os::terminal::{show_output, unbuffered_stdout};
use fanpipe_os::{logging, signals};
use fanpipe_protocol::{Outcome, Verdict};

use crate::config::ResultConfig;
use crate::joblog::JobLog;
use crate::tag::Tag;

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
    has_reader: bool,
    /// The commands whose output had no reader, by their worker and duration. A batch's output
    /// comes with its first job alone, but is lost for all of them.
    unread_commands: HashSet<(u64, Duration)>,
    tags: bool,
    /// Whether stdout and stderr are both terminals, so that results share one with the log.
    shares_terminal: bool,
    /// With results, a failure is logged here, right after the job's stderr.
    logs_failures: bool,
    /// The flag that asks for results, until the warning about a consumer with no command is out.
    unwarned_flag: Option<&'static str>,
}

impl Output {
    pub fn new(config: &ResultConfig, joblog: Option<JobLog>) -> io::Result<Self> {
        Ok(Self {
            stdout: BufWriter::with_capacity(SHARED_WRITE, unbuffered_stdout()?),
            joblog,
            has_reader: true,
            unread_commands: HashSet::new(),
            tags: config.tag,
            shares_terminal: io::stdout().is_terminal() && io::stderr().is_terminal(),
            logs_failures: config.output_flag().is_some(),
            unwarned_flag: config.output_flag(),
        })
    }

    /// Writes the entries, and leaves nothing in a buffer. Returns how many jobs were done, but
    /// found no reader for their output.
    pub fn write(&mut self, entries: &[Entry]) -> Result<u64, Halt> {
        let mut unlogged = 0;
        if self.has_reader {
            match self.print(entries, &mut unlogged) {
                Err(Halt::ReaderGone) => self.has_reader = false,
                printed => return printed.map(|()| 0),
            }
        }
        match signals::received() {
            0 => Err(Halt::ReaderGone),
            // The tool is stopping anyway, and its running jobs get to finish.
            _ => self.write_without_stdout(&entries[unlogged..]),
        }
    }

    /// A job whose output is lost gets no row, so that `--resume` runs it again.
    fn write_without_stdout(&mut self, entries: &[Entry]) -> Result<u64, Halt> {
        let mut unread = 0;
        for (entry, failure) in self.with_failures(entries) {
            let Outcome { jobs, verdict, detail } = &entry.outcome;
            report(entry, &self.tag_of(entry), failure);
            let command = (detail.worker, detail.duration);
            if !detail.stdout.is_empty() {
                self.unread_commands.insert(command);
            }
            match *verdict == Verdict::Done && self.unread_commands.contains(&command) {
                true => unread += jobs.len(),
                false => self.add_rows(std::slice::from_ref(entry))?,
            }
        }
        self.joblog.iter_mut().try_for_each(JobLog::flush)?;
        Ok(unread)
    }

    fn tag_of(&self, Entry { outcome, .. }: &Entry) -> Tag {
        let is_tagged = self.tags && outcome.detail.output_size() > 0;
        if is_tagged { Tag::of(outcome.jobs.batch.first()) } else { Tag::default() }
    }

    /// Pairs each entry with the failure to log after it. A failure that came in several parts is
    /// logged once, with the first.
    fn with_failures<'a>(
        &self,
        entries: &'a [Entry],
    ) -> impl Iterator<Item = (&'a Entry, Option<&'a [Entry]>)> + use<'a> {
        let logs_failures = self.logs_failures;
        let outcomes =
            entries.chunk_by(|first, next| is_same_failure(&first.outcome, &next.outcome));
        outcomes.flat_map(move |parts| {
            let is_logged = logs_failures && matches!(parts[0].outcome.verdict, Verdict::Failed(_));
            let paired = move |(i, entry)| (entry, (i == 0 && is_logged).then_some(parts));
            parts.iter().enumerate().map(paired)
        })
    }

    /// `unlogged` is kept at the first entry that has no row yet.
    fn print(&mut self, entries: &[Entry], unlogged: &mut usize) -> Result<(), Halt> {
        for (index, (entry, failure)) in self.with_failures(entries).enumerate() {
            let (detail, tag) = (&entry.outcome.detail, self.tag_of(entry));
            self.warn_of_missing_command(&entry.outcome);
            let size = tag.added_size(&detail.stdout).saturating_add(detail.stdout.len());
            let uses_stderr = failure.is_some() || !detail.stderr.is_empty();
            if size >= SHARED_WRITE - self.stdout.buffer().len() || uses_stderr {
                // This entry may block for a long time, so the earlier ones are finished first.
                self.finish(&entries[*unlogged..index])?;
                *unlogged = index;
            }
            self.write_stdout(&detail.stdout, &tag).map_err(Halt::from_stdout)?;
            if uses_stderr {
                self.stdout.flush().map_err(Halt::from_stdout)?;
                report(entry, &tag, failure);
            }
            if self.stdout.buffer().is_empty() {
                self.add_rows(&entries[*unlogged..=index])?;
                *unlogged = index + 1;
            } else if *unlogged == index {
                self.joblog.iter_mut().try_for_each(JobLog::flush)?;
            }
        }
        self.finish(&entries[*unlogged..])
    }

    fn write_stdout(&mut self, text: &[u8], tag: &Tag) -> io::Result<()> {
        if text.is_empty() || !self.shares_terminal {
            return tag.write(&mut self.stdout, text);
        }
        show_output(tag.leaves_line_open(text), || {
            tag.write(&mut self.stdout, text).and_then(|()| self.stdout.flush())
        })
    }

    /// Outcomes do not say what kind of consumer they come from, but any command takes some time.
    fn warn_of_missing_command(&mut self, Outcome { verdict, detail, .. }: &Outcome) {
        let ran_nothing =
            *verdict == Verdict::Done && detail.duration.is_zero() && detail.output_size() == 0;
        if let Some(flag) = self.unwarned_flag.take_if(|_| ran_nothing) {
            log::warn!(
                "{flag} gets no output from {}, which seems to run no command; start that consumer \
                 with -- COMMAND",
                detail.worker_name
            );
        }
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

/// Writes the job's stderr, and then the warning about `failure`.
fn report(entry: &Entry, tag: &Tag, failure: Option<&[Entry]>) {
    // A broken stderr does not make the job a failure.
    let _ = write_stderr(&entry.outcome.detail.stderr, tag, failure.is_some());
    if let Some(parts) = failure {
        log_failure(parts.iter().map(|part| &part.outcome));
        // The log has its own thread, which the next job's stderr must not overtake.
        logging::flush();
    }
}

fn write_stderr(text: &[u8], tag: &Tag, precedes_warning: bool) -> io::Result<()> {
    let is_open = tag.leaves_line_open(text);
    let ends_line = is_open && precedes_warning && log::log_enabled!(log::Level::Warn);
    let write = || {
        let mut stderr = BufWriter::new(io::stderr().lock());
        tag.write(&mut stderr, text)?;
        if ends_line {
            stderr.write_all(b"\n")?;
        }
        stderr.flush()
    };
    match !text.is_empty() && io::stderr().is_terminal() {
        true => show_output(is_open && !ends_line, write),
        false => write(),
    }
}
