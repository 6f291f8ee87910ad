//! `--decode`: turns each message of a known feed into a line of JSON.

use clap::ValueEnum;
use fanpipe_core::Transform;
use fanpipe_protocol::{BatchBuilder, Message};

#[derive(ValueEnum, Clone, Copy, Debug)]
pub enum Feed {
    Symbol,
}

impl Feed {
    /// The prefix that a topic's name stands for.
    pub fn subscription(self, name: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Symbol => fanpipe_symbol::subscription(name),
        }
    }

    /// The transform that replaces each message with its line of JSON.
    pub fn transform(self) -> Transform {
        Box::new(move |batch| {
            let mut lines = BatchBuilder::default();
            batch.iter().for_each(|message| lines.push([self.decode(message)]));
            lines.finish()
        })
    }

    fn decode(self, message: Message<'_>) -> String {
        match self {
            Self::Symbol => fanpipe_symbol::decode(&Vec::from_iter(message.frames())).to_string(),
        }
    }
}
