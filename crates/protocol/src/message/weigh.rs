//! Counts and weighs delimited messages without visiting each one. Every tool does this for every
//! byte that passes, so it is the hottest loop of a stream.

use wide::u8x16;

use super::room::LEAST_WEIGHT;
use crate::Load;

/// A message that lies within one chunk is shorter than this, and so has the least weight.
const CHUNK: usize = LEAST_WEIGHT as usize;

/// The load of the messages in `bytes`, each of which ends with `delimiter`.
pub(super) fn weigh(bytes: &[u8], delimiter: u8) -> Load {
    let (chunks, rest) = bytes.as_chunks::<CHUNK>();
    let mut last = [!delimiter; CHUNK];
    last[..rest.len()].copy_from_slice(rest);
    // `length` is that of the message which is open at the start of the chunk.
    let (mut messages, mut excess, mut length) = (0, 0, 0);
    chunks.iter().chain([&last]).for_each(|chunk| match places_of(delimiter, chunk) {
        0 => length += CHUNK as u64,
        ends => {
            messages += u64::from(ends.count_ones());
            excess += (length + u64::from(ends.trailing_zeros())).saturating_sub(LEAST_WEIGHT);
            length = ends.leading_zeros().into();
        }
    });
    Load::new(messages, messages * LEAST_WEIGHT + excess)
}

/// A bit for each byte that equals `byte`, with the first as the lowest.
#[inline]
fn places_of(byte: u8, chunk: &[u8; CHUNK]) -> u64 {
    chunk.as_chunks().0.iter().rev().fold(0, |places, &part| {
        places << 16 | u64::from(u8x16::new(part).simd_eq(u8x16::splat(byte)).to_bitmask())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_weighing_each_message() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (delimiter, longest) = (random.u8(..), random.usize(1..300));
            let sizes = Vec::from_iter((0..random.usize(..20)).map(|_| random.usize(..longest)));
            let message = |&size| [vec![delimiter ^ 1; size], vec![delimiter]].concat();
            let bytes = Vec::from_iter(sizes.iter().flat_map(message));
            let load = sizes.iter().fold(Load::ZERO, |sum, &size| sum + Load::of_one(size as u64));
            assert_eq!(weigh(&bytes, delimiter), load, "{sizes:?}");
        }
    }
}
