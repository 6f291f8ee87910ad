//! Cuts a stream into blocks. It reads into the buffer that is sent, and looks at no line but the
//! last of each block.

use std::io::{BufRead, BufReader, Read};

use anyhow::ensure;
use bytesize::ByteSize;
use fanpipe_protocol::{Batch, Block, Layout};
use twox_hash::XxHash3_128;

use crate::kind::Format;

/// Where blocks end depends only on the bytes, and not on how they arrive. `--resume` relies on that.
pub struct BlockCutter {
    delimiter: u8,
    size: usize,
    max_size: u64,
    /// The most bytes that fit in a message beside a block's name.
    longest: usize,
    header_size: usize,
    /// How many bytes of all inputs have become blocks.
    offset: u64,
    /// The start of the line that did not fit in the last block.
    carried: Vec<u8>,
}

impl BlockCutter {
    pub fn new(size: u64, format: Format, max_size: u64) -> anyhow::Result<Self> {
        let header_size = header(0, b"").len();
        let longest = max_size.saturating_sub(header_size as u64);
        ensure!(
            size <= max_size && longest > 0,
            "a block of {} and its name do not fit in --max-size ({}); lower --block, or raise \
             --max-size in every tool",
            ByteSize(size),
            ByteSize(max_size)
        );
        Ok(Self {
            delimiter: format.delimiter(),
            size: size.min(longest) as usize,
            max_size,
            longest: longest as usize,
            header_size,
            offset: 0,
            carried: Vec::new(),
        })
    }

    /// How many bytes of all inputs have become blocks.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns the next block, or `None` at the end of `input`. The next input may then follow.
    pub fn next(&mut self, input: &mut BufReader<impl Read>) -> anyhow::Result<Option<Batch>> {
        let (start, full) = (self.header_size, self.header_size + self.size);
        let mut buffer = Vec::with_capacity(full);
        buffer.resize(start, 0);
        buffer.append(&mut self.carried);
        input.take((full - buffer.len()) as u64).read_to_end(&mut buffer)?;
        if buffer.len() == start {
            return Ok(None);
        }
        if buffer.len() == full {
            match memchr::memrchr(self.delimiter, &buffer[start..]) {
                Some(last) => self.carried = buffer.split_off(start + last + 1),
                None => self.finish_line(input, &mut buffer)?,
            }
        }
        let (space, bytes) = buffer.split_at_mut(start);
        space.copy_from_slice(&header(self.offset, bytes));
        self.offset += bytes.len() as u64;
        // Spare capacity is released, because no high-water mark would count that memory.
        Ok(Batch::parse(buffer.into_boxed_slice().into(), Layout::Framed))
    }

    /// A line that is longer than a block becomes a block by itself.
    fn finish_line(&self, input: &mut impl BufRead, buffer: &mut Vec<u8>) -> anyhow::Result<()> {
        input.take((self.longest - self.size + 1) as u64).read_until(self.delimiter, buffer)?;
        ensure!(
            buffer.len() - self.header_size <= self.longest,
            "the line at byte {} of the input does not fit in --max-size ({}), so the input stops \
             there; raise --max-size in every tool, or end blocks at another --delimiter",
            self.offset,
            ByteSize(self.max_size)
        );
        Ok(())
    }
}

/// All names are equally long, so files that are named after blocks sort in the input's order.
fn header(offset: u64, bytes: &[u8]) -> Vec<u8> {
    let name = format!("block-{offset:016}-{:032x}", XxHash3_128::oneshot(bytes));
    Block::header(name.as_bytes(), bytes.len())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The input arrives in two parts.
    fn cut((first, second): (&[u8], &[u8]), size: u64) -> Vec<Batch> {
        let mut cutter = BlockCutter::new(size, Format::Lines, 1000).unwrap();
        let mut input = BufReader::with_capacity(3, first.chain(second));
        std::iter::from_fn(|| cutter.next(&mut input).unwrap()).collect()
    }

    /// Job logs hold these names, so they must never change.
    #[test]
    fn a_name_is_the_offset_and_the_digest() {
        let blocks = cut((b"a\nb\n", b""), 2);
        assert_eq!(
            blocks[1].first().to_string(),
            "\"block-0000000000000002-ccd433e50931cf855b19ef905838a84a\""
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn blocks_are_whole_lines_and_add_up_to_the_input(
            input in vec(prop::sample::select(&b"\n\r\0\xffab"[..]), 0..200),
            (size, split) in (1..30usize, 0..200usize),
        ) {
            let batches = cut((&input, b""), size as u64);
            prop_assert_eq!(&cut(input.split_at(split.min(input.len())), size as u64), &batches);
            let blocks = Vec::from_iter(batches.iter().map(|it| it.first().block().unwrap().bytes));
            prop_assert_eq!(blocks.concat(), input);
            for (index, block) in blocks.iter().enumerate() {
                prop_assert!(block.ends_with(b"\n") || index == blocks.len() - 1);
                prop_assert!(block.len() <= size || !block[..block.len() - 1].contains(&b'\n'));
            }
        }
    }
}
