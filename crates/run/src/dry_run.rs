//! The sink of `--dry-run`, which prints each command in place of running it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow};
use fanpipe_consumer::Preview;
use fanpipe_core::{Feedback, Halt, Printer, Settings, Sink, SinkStatus, Stage};
use fanpipe_format::Format;
use fanpipe_format::template::Values;
use fanpipe_net::{Mode, Watch};
use fanpipe_protocol::{BatchBuilder, Jobs, Load, Outcome, Room, Verdict};

use crate::files::Paths;
use crate::quote;

/// Each command is a batch of its own, which takes far more memory than its weight.
const MOST_UNPRINTED: Load = Load::new(1000, u64::MAX);

pub struct DryRun {
    preview: Preview,
    paths: Option<Arc<Paths>>,
    /// Whether the files that are copied only once have been shown.
    has_begun: bool,
    /// Whether the next job is the first row of a table.
    checks_columns: bool,
    printer: Printer,
    /// For each batch of lines at the printer, the jobs that it stands for.
    printing: VecDeque<Jobs>,
    failed: VecDeque<Outcome>,
}

impl DryRun {
    pub fn new(
        preview: Preview,
        paths: Option<Arc<Paths>>,
        is_table: bool,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        let mark = settings.mark(Mode::Reliable).min(MOST_UNPRINTED);
        let printer = Printer::start(Format::Delimited(b'\n'), mark).context("cannot print")?;
        Ok(Self {
            preview,
            paths,
            has_begun: false,
            checks_columns: is_table,
            printer,
            printing: VecDeque::new(),
            failed: VecDeque::new(),
        })
    }

    /// A comment for each path that would travel. No name can break out of its line.
    fn describe_files(&mut self, jobs: &Jobs) -> anyhow::Result<String> {
        let Some(paths) = &self.paths else { return Ok(String::new()) };
        let mut lists = Vec::new();
        if !std::mem::replace(&mut self.has_begun, true) {
            lists.push(("copy once", paths.once.clone()));
        }
        for job in Values::of(jobs, 0) {
            lists.extend([("copy", paths.copies(&job)?), ("fetch", paths.fetches(&job)?)]);
        }
        let each = lists.iter().flat_map(|(verb, paths)| paths.iter().map(move |it| (verb, it)));
        Ok(each.map(|(verb, path)| format!("# {verb} {path:?}\n")).collect())
    }

    fn print(&mut self, mut jobs: Jobs, now: Instant) -> Result<(), Halt> {
        while let Some((mut taken, words)) = self.preview.next_command(&mut jobs) {
            let defect = taken.defect.as_deref().map(|reason| Err(anyhow!("{reason}")));
            match defect
                .unwrap_or(words)
                .and_then(|words| Ok((self.describe_files(&taken)?, words)))
            {
                Ok((files, words)) => {
                    let mut lines = BatchBuilder::default();
                    [files.into_bytes(), quote::join(words)]
                        .concat()
                        .split(|&byte| byte == b'\n')
                        .for_each(|line| lines.push([line]));
                    self.printer.put(Jobs::new(lines.finish(), taken.id), now)?;
                    taken.batch.empty_block();
                    self.printing.push_back(taken);
                }
                Err(error) => {
                    log::warn!("{} would fail: {error:#}", taken.batch.first());
                    self.failed.push_back(taken.ended(Verdict::Failed(format!("{error:#}"))));
                }
            }
        }
        Ok(())
    }
}

impl Stage for DryRun {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.printer.advance(now)
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.printer.transmit(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.printer.watch(watch);
    }
}

impl Sink for DryRun {
    fn room(&self) -> Room {
        self.printer.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        if std::mem::take(&mut self.checks_columns) {
            self.preview.check_columns(&jobs).map_err(Halt::Refused)?;
        }
        self.print(jobs, now)
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let printed = self.printer.poll_feedback().and_then(|_| self.printing.pop_front());
        let outcome = printed.map(|jobs| jobs.ended(Verdict::Done));
        outcome.or_else(|| self.failed.pop_front()).map(Feedback::Outcome)
    }

    fn status(&self) -> SinkStatus {
        self.printer.status()
    }
}
