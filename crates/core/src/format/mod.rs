//! How messages look in a file or a pipe.

mod decoder;
mod encoder;
pub mod frames;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use fanpipe_message::Message;

pub use decoder::{Decoder, Piece};
pub use encoder::Encoder;
pub(crate) use encoder::write_escaped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text as people save it: line ends, byte-order marks and empty lines do not count.
    Lines,
    /// Exactly the bytes between delimiters.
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

/// A small file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn read_text(path: &Path, longest: u64) -> anyhow::Result<String> {
    let file = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?);
    let mut bytes = Vec::new();
    file.take(longest + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= longest, "it is over {}", ByteSize(longest));
    String::from_utf8(bytes).ok().context("it is neither UTF-8 nor UTF-16; save it as UTF-8")
}
