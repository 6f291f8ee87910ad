//! The sink of `--dry-run`, which prints each command in place of running it.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::{Context, anyhow};
use fanpipe_consumer::Preview;
use fanpipe_core::{Feedback, Halt, Printer, Settings, Sink, SinkStatus, Stage};
use fanpipe_format::Format;
use fanpipe_net::{Mode, Watch};
use fanpipe_protocol::{BatchBuilder, Jobs, Load, Outcome, Room, Verdict};

use crate::quote;

/// Each command is a batch of its own, which takes far more memory than its weight.
const MOST_UNPRINTED: Load = Load::new(1000, u64::MAX);

pub struct DryRun {
    preview: Preview,
    /// Whether the next job is the first row of a table.
    checks_columns: bool,
    printer: Printer,
    /// For each batch of lines at the printer, the jobs that it stands for.
    printing: VecDeque<Jobs>,
    failed: VecDeque<Outcome>,
}

impl DryRun {
    pub fn new(preview: Preview, is_table: bool, settings: &Settings) -> anyhow::Result<Self> {
        let mark = settings.mark(Mode::Reliable).min(MOST_UNPRINTED);
        let printer = Printer::start(Format::Delimited(b'\n'), mark).context("cannot print")?;
        Ok(Self {
            preview,
            checks_columns: is_table,
            printer,
            printing: VecDeque::new(),
            failed: VecDeque::new(),
        })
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

    fn put(&mut self, mut jobs: Jobs, now: Instant) -> Result<(), Halt> {
        if std::mem::take(&mut self.checks_columns) {
            self.preview.check_columns(&jobs).map_err(Halt::Refused)?;
        }
        while let Some((mut taken, words)) = self.preview.next_command(&mut jobs) {
            let defect = taken.defect.as_deref().map(|reason| Err(anyhow!("{reason}")));
            match defect.unwrap_or(words) {
                Ok(words) => {
                    let mut lines = BatchBuilder::default();
                    quote::join(words)
                        .split(|&byte| byte == b'\n')
                        .for_each(|line| lines.push([line]));
                    self.printer.put(Jobs::new(lines.finish(), taken.id), now)?;
                    taken.batch.empty_block();
                    self.printing.push_back(taken);
                }
                Err(error) => {
                    log::warn!("{} would fail: {error:#}", taken.batch.first());
                    self.failed.push_back(taken.ended(Verdict::Failed(error.to_string())));
                }
            }
        }
        Ok(())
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
