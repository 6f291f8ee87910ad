//! Writes what became of each job: first its output, and then its row in the job log.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, SystemTime};

use fanpipe_core::joblog::JobLog;
use fanpipe_core::modes::{is_same_failure, log_failure};
use fanpipe_core::{Halt, Held};
use fanpipe_os::{logging, signals};
use fanpipe_protocol::{Jobs, Outcome, Stream, Verdict};

use super::streams::Streams;
use super::tag::Tag;
use crate::config::ResultConfig;

/// Roughly the memory that an entry takes, apart from its jobs and their output.
const ENTRY_WEIGHT: u64 = 768;

/// A job's pieces weigh no more than this, as they can wait in a file. So a hundred large results may
/// wait for a slow job, but an endless input does not fill the disk behind it.
const HEAVIEST_PIECES: u64 = 256 << 10;

/// Jobs that have ended, with the output that has yet to be printed.
pub struct Entry {
    pub outcome: Outcome,
    /// The output that comes before that in the outcome.
    pub held: Option<Box<[Held; 2]>>,
    pub weight: u64,
    ended: SystemTime,
}

impl Entry {
    pub fn new(mut outcome: Outcome) -> Self {
        outcome.jobs.batch.empty_block();
        let Outcome { jobs, detail, .. } = &outcome;
        let output = detail.in_pieces.min(HEAVIEST_PIECES) + detail.output_size();
        let weight = ENTRY_WEIGHT + jobs.batch.load().bytes + output;
        Self { outcome, held: None, weight, ended: SystemTime::now() }
    }

    /// How many of its jobs were done.
    pub fn done(&self) -> u64 {
        if self.outcome.verdict == Verdict::Done { self.outcome.jobs.len() } else { 0 }
    }

    /// The place of its first job in the input.
    pub fn index(&self) -> u64 {
        self.outcome.jobs.ticket.index
    }
}

pub struct Output {
    streams: Streams,
    joblog: Option<JobLog>,
    has_reader: bool,
    /// The commands whose output had no reader, by their worker and duration. A batch's output
    /// comes with its first job alone, but is lost for all of them.
    unread_commands: HashSet<(u64, Duration)>,
    /// Whether a job's stdout may have been printed while it ran.
    prints_early: bool,
    /// With results, a failure is logged here, right after the job's stderr.
    logs_failures: bool,
    /// The flag that asks for results, until the warning about a consumer with no command is out.
    unwarned_flag: Option<&'static str>,
}

impl Output {
    pub fn new(config: &ResultConfig, joblog: Option<JobLog>) -> io::Result<Self> {
        Ok(Self {
            streams: Streams::new(config)?,
            joblog,
            has_reader: true,
            unread_commands: HashSet::new(),
            prints_early: config.line_buffer && config.files[Stream::Stdout as usize].is_none(),
            logs_failures: config.output_flag().is_some(),
            unwarned_flag: config.output_flag(),
        })
    }

    /// Writes the entries, and leaves nothing in a buffer. Returns how many jobs were done, but
    /// found no reader for their output.
    pub fn write(&mut self, entries: &[Entry]) -> Result<u64, Halt> {
        let mut unlogged = 0;
        match self.use_stdout(|this| this.print(entries, &mut unlogged))? {
            true => Ok(0),
            false => self.write_without_stdout(&entries[unlogged..]),
        }
    }

    /// Writes some lines of a job that is still running.
    pub fn write_lines(&mut self, job: &Jobs, lines: &[Held; 2]) -> Result<(), Halt> {
        let tag = self.streams.tag_of(job);
        self.use_stdout(|this| {
            this.write_held(job, Stream::Stdout, &tag, lines)?;
            this.streams.flush().map_err(Halt::from_stdout)
        })?;
        self.write_held(job, Stream::Stderr, &tag, lines)
    }

    /// Returns whether `print` has found a reader. To have none is an error, unless the tool is
    /// stopping anyway: its running jobs then get to finish.
    fn use_stdout(
        &mut self,
        print: impl FnOnce(&mut Self) -> Result<(), Halt>,
    ) -> Result<bool, Halt> {
        if self.has_reader {
            match print(self) {
                Err(Halt::ReaderGone) => self.has_reader = false,
                printed => return printed.map(|()| true),
            }
        }
        if signals::received() == 0 { Err(Halt::ReaderGone) } else { Ok(false) }
    }

    /// A job whose output is lost gets no row, so that `--resume` runs it again.
    fn write_without_stdout(&mut self, entries: &[Entry]) -> Result<u64, Halt> {
        let mut unread = 0;
        for (entry, failure) in self.with_failures(entries) {
            let Outcome { jobs, verdict, detail } = &entry.outcome;
            self.report(entry, &self.streams.tag_of(jobs), failure)?;
            let command = (detail.worker, detail.duration);
            let has_held = entry.held.as_ref().is_some_and(|held| !held[0].is_empty());
            if has_held || !detail.stdout.is_empty() || (self.prints_early && detail.has_pieces()) {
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
            let Outcome { jobs, detail, .. } = &entry.outcome;
            let tag = self.streams.tag_of(jobs);
            self.warn_of_missing_command(&entry.outcome);
            let size = tag.added_size(&detail.stdout).saturating_add(detail.stdout.len());
            let is_simple = failure.is_none()
                && detail.stderr.is_empty()
                && !detail.has_pieces()
                && entry.held.is_none();
            if !is_simple || !self.streams.has_room_for(size) {
                // This entry may block for a long time, so the earlier ones are finished first.
                self.finish(&entries[*unlogged..index])?;
                *unlogged = index;
            }
            self.write_stream(entry, Stream::Stdout, &tag, false)?;
            if !is_simple {
                self.streams.flush().map_err(Halt::from_stdout)?;
                self.report(entry, &tag, failure)?;
            }
            if self.streams.is_flushed() {
                self.add_rows(&entries[*unlogged..=index])?;
                *unlogged = index + 1;
            } else if *unlogged == index {
                self.joblog.iter_mut().try_for_each(JobLog::flush)?;
            }
        }
        self.finish(&entries[*unlogged..])
    }

    /// Writes the job's stderr, and then the warning about `failure`.
    fn report(&mut self, entry: &Entry, tag: &Tag, failure: Option<&[Entry]>) -> Result<(), Halt> {
        let is_cut = entry.outcome.verdict == Verdict::Interrupted && entry.held.is_some();
        let warns = (failure.is_some() || is_cut) && log::log_enabled!(log::Level::Warn);
        self.write_stream(entry, Stream::Stderr, tag, warns)?;
        if warns {
            match failure {
                Some(parts) => log_failure(parts.iter().map(|part| &part.outcome)),
                None => log::warn!("{} had not finished", entry.outcome.jobs.batch.first()),
            }
            // The log has its own thread, which the next job's stderr must not overtake.
            logging::flush();
        }
        Ok(())
    }

    fn write_stream(
        &mut self,
        entry: &Entry,
        stream: Stream,
        tag: &Tag,
        warns: bool,
    ) -> Result<(), Halt> {
        let Outcome { jobs, detail, .. } = &entry.outcome;
        entry.held.iter().try_for_each(|held| self.write_held(jobs, stream, tag, held))?;
        let rest = [&detail.stdout, &detail.stderr][stream as usize];
        self.streams.write(jobs, stream, tag, rest).map_err(Halt::from_stdout)?;
        self.streams.finish(jobs, stream, warns).map_err(Halt::from_stdout)
    }

    fn write_held(
        &mut self,
        job: &Jobs,
        stream: Stream,
        tag: &Tag,
        held: &[Held; 2],
    ) -> Result<(), Halt> {
        let mut chunks = held[stream as usize].chunks();
        chunks.try_for_each(|chunk| {
            self.streams.write(job, stream, tag, &chunk?).map_err(Halt::from_stdout)
        })
    }

    /// Outcomes do not say what kind of consumer they come from, but any command takes some time.
    fn warn_of_missing_command(&mut self, Outcome { verdict, detail, .. }: &Outcome) {
        let ran_nothing =
            *verdict == Verdict::Done && detail.duration.is_zero() && !detail.has_output();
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
        self.streams.flush().map_err(Halt::from_stdout)?;
        self.add_rows(printed)?;
        Ok(self.joblog.iter_mut().try_for_each(JobLog::flush)?)
    }

    fn add_rows(&mut self, entries: &[Entry]) -> anyhow::Result<()> {
        let Some(log) = &mut self.joblog else { return Ok(()) };
        entries.iter().try_for_each(|entry| log.add(&entry.outcome, entry.ended))
    }
}
