//! What can be known of a command before any job runs. `fanpipe run` uses it.

use std::ffi::OsString;

use anyhow::Context;
use fanpipe_protocol::{Jobs, Message};

use super::columns::Columns;
use super::line::CommandLine;
use super::program::Program;
use crate::Cli;

pub struct Preview {
    command: Vec<OsString>,
    line: CommandLine,
    batch: u64,
}

impl Preview {
    pub fn new(cli: &Cli) -> anyhow::Result<Self> {
        Ok(Self {
            command: cli.command.clone(),
            line: CommandLine::from_flags(cli)?,
            batch: cli.batch,
        })
    }

    /// Fails if this machine could not start the command.
    pub fn find_program(&self) -> anyhow::Result<()> {
        Program::find(&self.command, self.line.program_varies()).map(drop)
    }

    /// Fails if the command names a column that this job lacks.
    pub fn check_columns(&self, job: Message<'_>) -> anyhow::Result<()> {
        let columns = Columns::of(job);
        let mut needed = self.line.column_names();
        let missing = needed.find(|name| matches!(columns.get(name), Ok(None)));
        missing
            .map_or(Ok(()), |name| Err(columns.lacks(name)))
            .context("the command does not fit the table")
    }

    /// Takes the jobs of one command off `jobs`, and gives its words as they would be in slot 1.
    pub fn next_command(&self, jobs: &mut Jobs) -> Option<(Jobs, anyhow::Result<Vec<OsString>>)> {
        let count = self.line.fitting(&jobs.clone().take_first(self.batch)?);
        let taken = jobs.take_first(count)?;
        let words = self.line.words(&taken, 1);
        Some((taken, words))
    }
}
