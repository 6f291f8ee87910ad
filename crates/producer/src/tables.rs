//! The producer's side of `--format csv`: several tables as one input, and rows from `--message`.

use std::io::Read;

use anyhow::{Context, ensure};
use fanpipe_format::Piece;
use fanpipe_format::csv::{Columns, Csv, CsvDecoder, LONGEST_TITLE};

use crate::cli::Cli;
use crate::origin::{Frames, InputFile};

/// Opens the tables of one run.
pub struct Tables {
    csv: Csv,
    /// `--failed` writes a single table, so its jobs must all have the same columns.
    must_match: bool,
    /// The name and the columns of the first table that has a row.
    first: Option<(String, Columns)>,
}

impl Tables {
    /// Returns `None` unless the format is CSV.
    pub fn from_flags(cli: &Cli) -> Option<Self> {
        Some(Self { csv: cli.csv()?, must_match: cli.sender.failed.is_some(), first: None })
    }

    /// Reads a table's first row. Its columns are known from then on, before any of its jobs.
    pub fn open<'a>(
        &mut self,
        name: &str,
        input: impl Read + Send + 'a,
        max_size: u64,
    ) -> anyhow::Result<CsvDecoder<'a>> {
        let decoder = CsvDecoder::new(input, self.csv, max_size)?;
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

    /// Checks the start of each file that can be read twice, so that a bad header in a later file
    /// is reported before any job is sent.
    pub fn check(&mut self, files: &[InputFile], max_size: u64) -> anyhow::Result<()> {
        for file in files.iter().filter(|file| file.can_be_reread()) {
            let name = file.name();
            let mut check = || {
                let mut pieces = self.open(&name, file.open()?, max_size)?;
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
                anyhow::Ok(())
            };
            check().with_context(|| format!("cannot read {name}"))?;
        }
        Ok(())
    }

    /// Reads the texts of `--message` as the lines of one table.
    pub fn parse_messages(&mut self, texts: &[&[u8]]) -> anyhow::Result<Vec<Frames>> {
        let mut jobs = Vec::new();
        // The size is checked later, as for any other --message.
        for piece in self.open("--message", &texts.join(&b'\n')[..], u32::MAX.into())? {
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
