//! The formats that a user can choose from, and what reading one yields.

use fanpipe_protocol::{Batch, Message};
use serde::{Deserialize, Serialize};

/// How messages are separated in a file or a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// One message on each line. The kind of line ending, byte-order marks and empty lines are
    /// ignored.
    Lines,
    /// A message is exactly the bytes between two of these delimiters.
    Delimited(u8),
    /// One JSON array of frames on each line.
    Frames,
    /// A table as spreadsheets save it, with a message in each row. If it has a header, a message is
    /// one JSON object of strings, and otherwise it has a frame for each field.
    Csv { has_header: bool },
}

impl Format {
    /// Whether the message, written by itself, would be read back exactly.
    pub fn can_hold(self, message: Message<'_>) -> bool {
        let bytes = message.joined();
        let is_whole = message.frames().count() == 1 && !bytes.contains(&self.delimiter());
        match self {
            Self::Frames => true,
            Self::Csv { .. } => false,
            Self::Delimited(_) => is_whole,
            Self::Lines => is_whole && !bytes.is_empty() && !bytes.ends_with(b"\r"),
        }
    }

    /// The byte that ends a message.
    pub(crate) fn delimiter(self) -> u8 {
        match self {
            Self::Delimited(delimiter) => delimiter,
            Self::Lines | Self::Frames | Self::Csv { .. } => b'\n',
        }
    }
}

/// How much is read at once, and so the usual size of a batch. Each batch wakes a dozen threads on
/// its way, and a larger one would no longer stay in the processor's cache.
pub(crate) const BLOCK: usize = 512 * 1024;

/// What comes next in the input.
#[derive(Debug)]
pub enum Piece {
    /// Complete messages, in the order of the input.
    Messages(Batch),
    /// This many empty lines were skipped.
    EmptyLines(u64),
    /// This line, counted from 1, is too large and is skipped.
    Oversize { line: u64 },
}
