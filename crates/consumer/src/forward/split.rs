//! Cuts a command's output into the messages that it holds.

use std::io::{self, Read};

use anyhow::{Context, anyhow};
use fanpipe_core::Held;
use fanpipe_format::{Decoder, Format, Piece};
use fanpipe_protocol::Batch;
use fanpipe_protocol::worker::Messages;

/// The messages of an output up to this size are kept. A larger one is read again as they are needed.
const KEPT: u64 = 256 << 10;

/// It checks the whole output first, so that no message of a job that fails here is sent on.
pub fn split(output: Held, format: Format, max_size: u64) -> anyhow::Result<Messages> {
    if output.is_empty() {
        return Ok(Box::new(std::iter::empty()));
    }
    let mut checked = decode(Held::reader(output.chunks()), format, max_size)?;
    if output.len() <= KEPT {
        let batches: Vec<_> = checked.collect::<anyhow::Result<_>>()?;
        return Ok(Box::new(batches.into_iter().map(Ok)));
    }
    checked.try_for_each(|batch| batch.map(drop))?;
    drop(checked);
    let batches = decode(Held::reader(output.into_chunks()), format, max_size)?;
    Ok(Box::new(batches.map(|batch| batch.map_err(io::Error::other))))
}

fn decode<'a>(
    output: impl Read + Send + 'a,
    format: Format,
    max_size: u64,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Batch>> + 'a> {
    let pieces = Decoder::new(output, format, max_size)?;
    Ok(pieces.filter_map(|piece| match piece.context("its output is bad") {
        Ok(Piece::Messages(batch)) => Some(Ok(batch)),
        Ok(Piece::EmptyLines(_)) => None,
        Ok(Piece::Oversize { line }) => {
            Some(Err(anyhow!("line {line} of its output is over --max-size")))
        }
        Err(error) => Some(Err(error)),
    }))
}
