//! Reads small text files, such as keys and configuration.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads a file of at most `longest` bytes in UTF-8, or in UTF-16 with a byte-order mark.
pub fn read_text(path: &Path, longest: u64) -> anyhow::Result<String> {
    let file = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?);
    let mut bytes = Vec::new();
    file.take(longest + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= longest, "it is over {}", ByteSize(longest));
    String::from_utf8(bytes).ok().context("it is neither UTF-8 nor UTF-16; save it as UTF-8")
}
