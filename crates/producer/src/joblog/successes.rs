//! The jobs that a log shows as successful, in 17 bytes each, whatever their size.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use fanpipe_protocol::Message;

/// The lowest bit of a digest is set once its success has been used up.
const USED: u128 = 1;

/// How many digests a lookup searches, on average.
const BUCKET_SIZE: usize = 8;

/// Makes a 127-bit digest of a job. The keys are random, so no input can be made to collide, and
/// among a billion jobs the chance of any collision is below one in 10^20.
#[derive(Default)]
struct Digester([RandomState; 2]);

impl Digester {
    fn digest<'a>(&self, frames: impl Iterator<Item = &'a [u8]>) -> u128 {
        let mut halves = self.0.each_ref().map(RandomState::build_hasher);
        // Hashing a slice includes its length, so the borders between frames count.
        frames.for_each(|frame| halves.iter_mut().for_each(|half| frame.hash(half)));
        (u128::from(halves[0].finish()) << 64 | u128::from(halves[1].finish())) & !USED
    }
}

#[derive(Default)]
pub struct SuccessesBuilder {
    digester: Digester,
    digests: Vec<u128>,
}

impl SuccessesBuilder {
    pub fn add(&mut self, frames: &[&[u8]]) {
        self.digests.push(self.digester.digest(frames.iter().copied()));
    }

    pub fn finish(mut self) -> Successes {
        self.digests.sort_unstable();
        let buckets = self.digests.len() / BUCKET_SIZE + 1;
        let mut starts = Vec::with_capacity(buckets + 1);
        for (index, &digest) in self.digests.iter().enumerate() {
            starts.resize(bucket_of(digest, buckets) + 1, index);
        }
        starts.resize(buckets + 1, self.digests.len());
        Successes { digester: self.digester, digests: self.digests, starts }
    }
}

pub struct Successes {
    digester: Digester,
    /// One for each success, in order.
    digests: Vec<u128>,
    /// Where each bucket starts in `digests`, and where the last one ends.
    starts: Vec<usize>,
}

impl Successes {
    /// Uses up one earlier success of this job, and returns whether there was one. A job that
    /// appears three times in the input and has succeeded twice therefore runs once more.
    pub fn consume(&mut self, job: Message<'_>) -> bool {
        let digest = self.digester.digest(job.frames());
        let bucket = bucket_of(digest, self.starts.len() - 1);
        let bucket = &mut self.digests[self.starts[bucket]..self.starts[bucket + 1]];
        // Marking the last unused copy keeps the digests in order.
        let end = bucket.partition_point(|&other| other <= digest);
        let found = bucket[..end].last_mut().filter(|last| **last == digest);
        found.map(|found| *found |= USED).is_some()
    }
}

/// Digests are spread evenly, so their leading bits say where they lie in the order.
fn bucket_of(digest: u128, buckets: usize) -> usize {
    (((digest >> 64) * buckets as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_success_is_used_up_once() {
        let mut builder = SuccessesBuilder::default();
        for number in 0..1000 {
            (0..number % 4).for_each(|_| builder.add(&[number.to_string().as_bytes()]));
        }
        builder.add(&[b"1", b"2"]);
        let mut successes = builder.finish();
        for number in 0..1000 {
            let job = number.to_string();
            let skipped = (0..5).filter(|_| successes.consume(Message::single(job.as_bytes())));
            assert_eq!(skipped.count(), number % 4);
        }
    }
}
