//! Holds what a command writes until it has ended.

use std::io::{self, Seek, Write};

use bytes::Bytes;
use bytesize::ByteSize;
use tempfile::SpooledTempFile;

use super::fault::shortage;

/// Output that is held back for printing goes to a temporary file beyond this.
const HELD_IN_MEMORY: usize = 1 << 20;

pub enum Capture {
    /// To be printed here, however long it is.
    ToPrint(SpooledTempFile),
    /// To be sent somewhere, and so bounded by `--max-size`.
    ToSend { bytes: Vec<u8>, limit: u64 },
}

impl Capture {
    pub fn new(to_send: bool, limit: u64) -> Self {
        match to_send {
            true => Self::ToSend { bytes: Vec::new(), limit },
            false => Self::ToPrint(SpooledTempFile::new(HELD_IN_MEMORY)),
        }
    }

    pub fn is_in_file(&self) -> bool {
        matches!(self, Self::ToPrint(held) if held.is_rolled())
    }

    /// Prints what is to be printed, and returns what is to be sent.
    fn deliver(self, out: &mut impl Write) -> io::Result<Bytes> {
        match self {
            Self::ToSend { bytes, .. } => Ok(bytes.into_boxed_slice().into()),
            Self::ToPrint(mut held) => {
                held.rewind()?;
                io::copy(&mut held, out)?;
                out.flush().map(|()| Bytes::new())
            }
        }
    }
}

/// Holding stdout's lock throughout keeps other jobs' output out of both streams.
pub fn deliver_together([stdout, stderr]: [Capture; 2]) -> io::Result<[Bytes; 2]> {
    let mut out = io::stdout().lock();
    // A broken stderr does not make the job a failure.
    Ok([stdout.deliver(&mut out)?, stderr.deliver(&mut io::stderr()).unwrap_or_default()])
}

/// Every failure of the temporary file has the kind `StorageFull`.
impl Write for Capture {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        match self {
            Self::ToPrint(held) => held.write(more).map_err(|error| {
                let folder = tempfile::env::temp_dir();
                // The error's own text would name a different random file each time.
                let cause = match (shortage(&error), error.kind()) {
                    (Some(cause), _) => cause.into(),
                    (None, io::ErrorKind::NotFound) => "the folder does not exist".into(),
                    (None, kind) => kind.to_string(),
                };
                io::Error::new(
                    io::ErrorKind::StorageFull,
                    format!("cannot hold a command's output in {folder:?} (set TMPDIR): {cause}"),
                )
            }),
            Self::ToSend { bytes, limit } if (bytes.len() + more.len()) as u64 > *limit => {
                *bytes = Vec::new();
                Err(io::Error::other(format!(
                    "its output is over --max-size ({})",
                    ByteSize(*limit)
                )))
            }
            Self::ToSend { bytes, .. } => bytes.write(more),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
