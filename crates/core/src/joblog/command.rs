//! The command that a job log records, so that `--resume` does not pass off another command's work
//! as this one's.

use std::ffi::OsString;
use std::rc::Rc;

use anyhow::Context;
use fanpipe_format::frames::Frame;
use serde_json::value::{RawValue, to_raw_value};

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

    fn is_written_as(&self, json: &RawValue) -> bool {
        self.json.get() == json.get()
    }

    /// The command as it would be typed.
    pub fn line(&self) -> String {
        let words = Vec::from_iter(self.words.iter().map(|word| String::from_utf8_lossy(word)));
        let line = shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref));
        line.unwrap_or_default()
    }
}

/// Tells a run's own command from the others in a log's rows.
pub struct CommandCheck<'a> {
    own: Option<&'a Command>,
    /// The latest other command. It is kept, as most rows repeat it.
    other: Option<Rc<Command>>,
}

impl<'a> CommandCheck<'a> {
    pub fn new(own: Option<&'a Command>) -> Self {
        Self { own, other: None }
    }

    /// A row's command, if the row and the run both have one and they differ.
    pub fn other(&mut self, json: Option<&RawValue>) -> anyhow::Result<Option<Rc<Command>>> {
        let Some((own, json)) = self.own.zip(json).filter(|(own, json)| !own.is_written_as(json))
        else {
            return Ok(None);
        };
        if !self.other.as_ref().is_some_and(|other| other.is_written_as(json)) {
            self.other = Some(Command::parse(json)?.into());
        }
        // An editor may have written the same words in another way.
        Ok(self.other.clone().filter(|other| other.words != own.words))
    }
}
