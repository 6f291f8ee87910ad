//! What can be known of a command before any job runs.

use std::ffi::OsString;

use anyhow::{Context, bail};
use fanpipe_format::template::{Braces, Columns, position};
use fanpipe_protocol::Jobs;

use super::line::{CommandLine, meant_as_column};
use super::program::Program;
use crate::config::CommandConfig;

pub struct Preview {
    config: CommandConfig,
    line: CommandLine,
}

impl Preview {
    pub fn new(config: &CommandConfig) -> anyhow::Result<Self> {
        if let Braces::Numbered(lists) = config.braces
            && let Some(word) = meant_as_column(&config.words, |name| position(name) > Some(lists))
        {
            bail!("{word:?} names a list that is not there; the last ::: gives {{{lists}}}");
        }
        Ok(Self { config: config.clone(), line: CommandLine::new(config)? })
    }

    /// Tells the person who typed the command what they may not expect of it.
    pub fn advise(&self) {
        let CommandConfig { words, braces, persistent, .. } = &self.config;
        if let (Braces::Message, Some(word)) = (braces, meant_as_column(words, |_| true)) {
            log::warn!("the braces in {word:?} stay as they are; to mean a column, add --columns");
        }
        if !persistent && !self.line.uses_message() && *braces != Braces::Literal {
            log::info!("the command has no {{}}, so it gets each message on its stdin");
        }
    }

    /// Fails if every block would fail.
    pub fn check_takes_blocks(&self) -> anyhow::Result<()> {
        self.line.check_takes_blocks()
    }

    /// Fails if this machine could not start the command.
    pub fn find_program(&self) -> anyhow::Result<()> {
        Program::find(&self.config, self.line.program_varies()).map(drop)
    }

    /// Fails if the command names a column that the first of these jobs lacks.
    pub fn check_columns(&self, jobs: &Jobs) -> anyhow::Result<()> {
        let columns = Columns::of(jobs.batch.first(), jobs.has_fields);
        let mut needed = self.line.column_names();
        let missing = needed.find(|name| matches!(columns.get(name), Ok(None)));
        missing
            .map_or(Ok(()), |name| Err(columns.lacks(name)))
            .context("the command does not fit the table")
    }

    /// Takes the jobs of one command off `jobs`, and gives its words as they would be in slot 1.
    pub fn next_command(&self, jobs: &mut Jobs) -> Option<(Jobs, anyhow::Result<Vec<OsString>>)> {
        let count = self.line.fitting(&jobs.clone().take_first(self.config.batch.unwrap_or(1))?);
        let taken = jobs.take_first(count)?;
        let words = self.line.words(&taken, 1);
        Some((taken, words))
    }
}
