//! The command that a job log records, so that `--resume` does not pass off another command's work
//! as this one's.

use std::ffi::OsString;

use anyhow::Context;
use fanpipe_format::frames::Frame;
use serde_json::value::{RawValue, to_raw_value};

use super::row::Past;

pub struct Command {
    words: Vec<Vec<u8>>,
    pub json: Box<RawValue>,
}

impl Command {
    pub fn new(words: &[OsString]) -> serde_json::Result<Self> {
        let words = Vec::from_iter(words.iter().map(|word| word.as_encoded_bytes().to_vec()));
        let json = to_raw_value(&Vec::from_iter(words.iter().map(|word| Frame::of(word))))?;
        Ok(Self { words, json })
    }

    fn parse(json: &RawValue) -> anyhow::Result<Self> {
        let words: Vec<Frame> =
            serde_json::from_str(json.get()).context("its command is not a list of words")?;
        let words = words.into_iter().map(Frame::into_bytes).collect::<Result<_, _>>()?;
        Ok(Self { words, json: json.to_owned() })
    }

    /// The command as it would be typed.
    pub fn line(&self) -> String {
        let words = Vec::from_iter(self.words.iter().map(|word| String::from_utf8_lossy(word)));
        let line = shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref));
        line.unwrap_or_default()
    }
}

/// Looks through a log's rows for successes of another command.
pub struct CommandCheck<'a> {
    own: &'a Command,
    /// The command of the latest row that has one. It is kept, as most rows repeat it.
    latest: Option<Command>,
    has_successes: bool,
    /// The latest other command that has successes, as it would be typed.
    pub other: Option<String>,
    is_latest_counted: bool,
}

impl<'a> CommandCheck<'a> {
    pub fn new(own: &'a Command) -> Self {
        Self { own, latest: None, has_successes: false, other: None, is_latest_counted: false }
    }

    pub fn add(&mut self, row: &Past<'_>) -> anyhow::Result<()> {
        self.has_successes |= row.is_success;
        let Some(json) = row.command else { return Ok(()) };
        let command = match &mut self.latest {
            Some(latest) if latest.json.get() == json.get() => latest,
            latest => {
                self.is_latest_counted = false;
                latest.insert(Command::parse(json)?)
            }
        };
        // `--resume-anyway` has made all earlier successes those of the row's command.
        let stands_for_success = row.is_success || (row.resumed_anyway && self.has_successes);
        if command.words == self.own.words {
            self.other.take_if(|_| row.resumed_anyway);
        } else if stands_for_success && !std::mem::replace(&mut self.is_latest_counted, true) {
            self.other = Some(command.line());
        }
        Ok(())
    }
}
