//! The formats that a user can choose from.

use fanpipe_protocol::Message;

/// How messages are separated in a file or a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One message on each line. The kind of line ending, byte-order marks and empty lines are
    /// ignored.
    Lines,
    /// A message is exactly the bytes between two of these delimiters.
    Delimited(u8),
    /// One JSON array of frames on each line.
    Frames,
}

impl Format {
    /// Whether the message would be read back exactly as it was written.
    pub fn can_hold(self, message: Message<'_>) -> bool {
        let bytes = message.joined();
        let is_whole = message.frames().count() == 1 && !bytes.contains(&self.delimiter());
        match self {
            Self::Frames => true,
            Self::Delimited(_) => is_whole,
            Self::Lines => is_whole && !bytes.is_empty() && !bytes.ends_with(b"\r"),
        }
    }

    /// The byte that ends a message.
    pub(crate) fn delimiter(self) -> u8 {
        match self {
            Self::Delimited(delimiter) => delimiter,
            Self::Lines | Self::Frames => b'\n',
        }
    }
}
