//! Decodes the inputs of one run, and checks that they are lists, or tables that fit together.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, bail, ensure};
use fanpipe_format::{Columns, Decoder, Format, LONGEST_TITLE, Piece};

use crate::config::{Config, STDIN_NAME};

/// A message as its frames.
pub type Frames = Vec<Vec<u8>>;

pub struct Decoders {
    format: Format,
    /// Whether the jobs are known to be for a command. Other messages on stdin may hold any byte.
    feeds_command: bool,
    /// `--failed` writes a single table, so its jobs must all have the same columns.
    must_match: bool,
    /// The name and the columns of the first table that has a row.
    first: Option<(String, Columns)>,
}

impl Decoders {
    pub fn new(config: &Config) -> Self {
        Self {
            format: config.input.format,
            feeds_command: config.results.command.is_some(),
            must_match: config.sink.failures.file.is_some(),
            first: None,
        }
    }

    pub fn open<'a>(
        &mut self,
        name: &str,
        input: impl Read + Send + 'a,
        max_size: u64,
    ) -> anyhow::Result<Decoder<'a>> {
        let decoder = Decoder::new(input, self.format, max_size)?;
        if decoder.looks_binary() && (self.feeds_command || name != STDIN_NAME) {
            bail!(self.explain_nul_bytes(name));
        }
        if let Some(columns) = decoder.columns().filter(|_| self.must_match) {
            let (first_name, first) =
                self.first.get_or_insert_with(|| (name.into(), columns.clone()));
            ensure!(
                (columns.names(), columns.count()) == (first.names(), first.count()),
                "its columns differ from those of {first_name}, and --failed writes a single \
                 table; send the files in separate runs"
            );
        }
        Ok(decoder)
    }

    /// The likeliest cause comes first: `find -print0` for a pipe, and a picture for a file.
    fn explain_nul_bytes(&self, name: &str) -> String {
        let tool = if self.feeds_command { "fanpipe run" } else { "fanpipe-producer" };
        let names = format!(
            "to make a job of each file's name, pipe the names in, as in \
             `printf '%s\\n' *.png | {tool} ...`"
        );
        let nul = "if NULs end its jobs, as with `find -print0`, use -0";
        let is_pipe = name == STDIN_NAME || name.starts_with("/dev/");
        let [first, second] = if is_pipe { [nul, &names] } else { [&names, nul] };
        format!(
            "it holds NUL bytes, so it is not a list with a job on each line; {first}; {second}; if \
             it is text, save it as UTF-8"
        )
    }

    /// Reads as much of a file as it takes to find a mistake in its first line or its header.
    pub fn check_start(&mut self, name: &str, input: File, max_size: u64) -> anyhow::Result<()> {
        let mut pieces = self.open(name, input, max_size)?;
        // Rows of a single field may be the lines of a title, which only a later row shows.
        let may_be_title = pieces.columns().is_some_and(|columns| columns.count() == 1);
        let mut rows_left = if may_be_title { LONGEST_TITLE } else { 1 };
        while rows_left > 0
            && let Some(piece) = pieces.next().transpose()?
        {
            if let Piece::Messages(batch) = piece {
                rows_left = rows_left.saturating_sub(batch.len());
            }
        }
        Ok(())
    }

    /// Reads the texts of `--message`.
    pub fn parse_messages(&mut self, texts: &[Vec<u8>]) -> anyhow::Result<Vec<Frames>> {
        let from_json = |text| {
            fanpipe_format::frames::from_json(text, u64::MAX)
                .context("--message with --format frames")
        };
        match self.format {
            Format::Csv { .. } if !texts.is_empty() => {
                self.parse_rows(&texts.join(&b'\n')).context("--message with --format csv")
            }
            Format::Frames => texts.iter().map(Vec::as_slice).map(from_json).collect(),
            _ => Ok(texts.iter().map(|text| vec![text.clone()]).collect()),
        }
    }

    fn parse_rows(&mut self, table: &[u8]) -> anyhow::Result<Vec<Frames>> {
        let mut jobs = Vec::new();
        // The size is checked later, as for any other --message.
        for piece in self.open("--message", table, u32::MAX.into())? {
            if let Piece::Messages(batch) = piece? {
                jobs.extend(batch.iter().map(|job| job.frames().map(Vec::from).collect()));
            }
        }
        ensure!(
            !jobs.is_empty(),
            "there is no row to send; with --header, the first is the header"
        );
        Ok(jobs)
    }
}
