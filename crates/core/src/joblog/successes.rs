//! Decides which jobs `--resume` skips. It needs 17 bytes for each success, whatever the job's size,
//! and up to 8 more if the list has changed.
//!
//! A success belongs to the job with the same text at the same position. If the list no longer has
//! that job there, any equal job may use it. The input is read only once, so a job that comes before
//! that position can only borrow the success, and is run after all if the owner turns up.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Range;

use fanpipe_protocol::{JobId, Message};

/// A job's digest, then its position, then the bit `USED`. Equal jobs therefore sort by position.
type Key = u128;

/// Set once a job has taken or borrowed the success.
const USED: Key = 1;
const POSITION_BITS: u32 = 40;
const BELOW_DIGEST: Key = (1 << (POSITION_BITS + 1)) - 1;

/// How many keys a lookup searches, on average.
const BUCKET_SIZE: usize = 8;

/// Makes the keys, with digests of 87 bits. The seeds are random, so no input can be made to
/// collide, and among a hundred million jobs the chance of any collision is below one in 10^10.
#[derive(Default)]
struct Digester([RandomState; 2]);

impl Digester {
    /// A position that does not fit becomes 0, which stands for an unknown one.
    fn key<'a>(&self, frames: impl Iterator<Item = &'a [u8]>, position: u64) -> Key {
        let mut halves = self.0.each_ref().map(RandomState::build_hasher);
        // Hashing a slice includes its length, so the borders between frames count.
        frames.for_each(|frame| halves.iter_mut().for_each(|half| frame.hash(half)));
        let digest = Key::from(halves[0].finish()) << 64 | Key::from(halves[1].finish());
        let position = if position >> POSITION_BITS == 0 { position } else { 0 };
        digest & !BELOW_DIGEST | Key::from(position) << 1
    }
}

fn has_position(key: Key) -> bool {
    key & BELOW_DIGEST > USED
}

#[derive(Default)]
pub struct SuccessesBuilder {
    digester: Digester,
    keys: Vec<Key>,
    latest_run: u64,
    failures: Vec<Key>,
    /// The successes of other commands, apart from the jobs that this command has tried since.
    foreign: BTreeSet<Key>,
}

impl SuccessesBuilder {
    /// Takes the rows in the order of the log.
    pub fn add(&mut self, frames: &[&[u8]], id: JobId, is_success: bool) {
        // A later run may have done the job at another position.
        if std::mem::replace(&mut self.latest_run, id.run) != id.run {
            self.failures.clear();
        }
        let key = self.digester.key(frames.iter().copied(), id.position);
        if !self.foreign.remove(&key)
            && let Some(&moved) =
                self.foreign.range(key & !BELOW_DIGEST..=key | BELOW_DIGEST).next()
        {
            self.foreign.remove(&moved);
        }
        if is_success { self.keys.push(key) } else { self.failures.push(key) }
    }

    /// Takes a success of another command.
    pub fn add_foreign(&mut self, frames: &[&[u8]], id: JobId) {
        self.foreign.insert(self.digester.key(frames.iter().copied(), id.position));
    }

    pub fn has_foreign(&self) -> bool {
        !self.foreign.is_empty()
    }

    /// Makes every success so far this command's own.
    pub fn take_over(&mut self) {
        self.keys.extend(std::mem::take(&mut self.foreign));
    }

    /// Makes every success so far another command's.
    pub fn disown(&mut self) {
        self.foreign.extend(self.keys.drain(..));
    }

    pub fn finish(self) -> Successes {
        let Self { digester, mut keys, mut failures, .. } = self;
        failures.sort_unstable();
        keys.sort_unstable();
        // A job that has succeeded in two runs must not stand in for an equal one.
        keys.dedup_by(|key, other| key == other && has_position(*key));
        let buckets = keys.len() / BUCKET_SIZE + 1;
        let mut starts = Vec::with_capacity(buckets + 1);
        for (index, &key) in keys.iter().enumerate() {
            starts.resize(bucket_of(key, buckets) + 1, index);
        }
        starts.resize(buckets + 1, keys.len());
        let borrowers = vec![0; keys.len()];
        Successes { digester, keys, starts, failures, borrowers, used_up_to: HashMap::new() }
    }
}

pub struct Successes {
    digester: Digester,
    /// One for each success, in order.
    keys: Vec<Key>,
    /// Where each bucket starts in `keys`, and where the last one ends.
    starts: Vec<usize>,
    /// The jobs that failed in the latest run, in order. They borrow nothing, and so keep their
    /// places in the output.
    failures: Vec<Key>,
    /// For each success, the position of the job that has borrowed it, or 0. A page of zeros takes
    /// no memory until it is written to.
    borrowers: Vec<u64>,
    /// For each long range of equal jobs, by its start: where the search for an unused success goes
    /// on. Without it, a list of equal lines would take quadratic time.
    used_up_to: HashMap<usize, usize>,
}

impl Successes {
    /// Takes the jobs in the order of the input. Returns the position at which this job must run, if
    /// it must. That is its own, or that of an earlier equal job which had borrowed its success.
    pub fn position_to_run(&mut self, job: Message<'_>, position: u64) -> Option<u64> {
        let key = self.digester.key(job.frames(), position);
        let equal = self.equal_to(key);
        let own = self.keys[equal.clone()].binary_search_by_key(&key, |other| other & !USED);
        let lacking = match own.ok().filter(|_| has_position(key)) {
            Some(offset) => {
                self.keys[equal.start + offset] |= USED;
                Some(self.borrowers[equal.start + offset]).filter(|&borrower| borrower != 0)?
            }
            None if self.failures.binary_search(&key).is_ok() => return Some(position),
            None => position,
        };
        let Some(spare) = self.first_unused(equal) else { return Some(lacking) };
        self.keys[spare] |= USED;
        self.borrowers[spare] = lacking;
        None
    }

    /// Where the successes with the same digest are.
    fn equal_to(&self, key: Key) -> Range<usize> {
        let bucket = bucket_of(key, self.starts.len() - 1);
        let start = self.starts[bucket];
        let keys = &self.keys[start..self.starts[bucket + 1]];
        start + keys.partition_point(|&other| other < key & !BELOW_DIGEST)
            ..start + keys.partition_point(|&other| other <= key | BELOW_DIGEST)
    }

    fn first_unused(&mut self, equal: Range<usize>) -> Option<usize> {
        let mut start = equal.start;
        let next = match equal.len() > 4 * BUCKET_SIZE {
            true => self.used_up_to.entry(start).or_insert(start),
            false => &mut start,
        };
        *next += self.keys[*next..equal.end].iter().take_while(|&key| key & USED != 0).count();
        Some(*next).filter(|next| equal.contains(next))
    }
}

/// Digests are spread evenly, so their leading bits say where they lie in the order.
fn bucket_of(key: Key, buckets: usize) -> usize {
    (((key >> 64) * buckets as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each byte is a job, and each of `runs` has a `.` where a job has no row.
    fn to_run(runs: &[&[u8]], list: &[u8]) -> Vec<u64> {
        let mut builder = SuccessesBuilder::default();
        for (jobs, run) in runs.iter().zip(1..) {
            for (&job, position) in jobs.iter().zip(1..).filter(|&(&job, _)| job != b'.') {
                builder.add(&[&[job]], JobId { run, position }, true);
            }
        }
        let mut successes = builder.finish();
        let jobs = list.chunks(1).map(Message::single).zip(1..);
        jobs.filter_map(|(job, position)| successes.position_to_run(job, position)).collect()
    }

    #[test]
    fn each_success_is_used_up_once() {
        let mut builder = SuccessesBuilder::default();
        let unknown = JobId::default();
        for number in 0..1000 {
            let job = number.to_string();
            (0..number % 4).for_each(|_| builder.add(&[job.as_bytes()], unknown, true));
        }
        builder.add(&[b"1", b"2"], unknown, true);
        let mut successes = builder.finish();
        for number in 0..1000 {
            let job = number.to_string();
            let skipped = (1..6).filter(|copy| {
                let job = Message::single(job.as_bytes());
                successes.position_to_run(job, number as u64 * 5 + copy).is_none()
            });
            assert_eq!(skipped.count(), number % 4);
        }
    }

    #[test]
    fn any_short_list_runs_just_what_is_missing_and_then_nothing() {
        let words = |letters: &'static [u8]| {
            let base = letters.len();
            (0..base.pow(5)).map(move |n| [0, 1, 2, 3, 4].map(|i| letters[n / base.pow(i) % base]))
        };
        for log in words(b"ab.") {
            for list in words(b"ab") {
                let mut second = *b".....";
                for index in to_run(&[&log, &log], &list).iter().map(|&at| at as usize - 1) {
                    assert!(log[index] != list[index] && second[index] == b'.');
                    second[index] = list[index];
                }
                for job in *b"ab" {
                    let count = |jobs: [u8; 5]| jobs.iter().filter(|&&other| other == job).count();
                    assert_eq!(count(second), count(list).saturating_sub(count(log)));
                }
                assert!(to_run(&[&log, &second], &list).is_empty());
            }
        }
    }

    #[test]
    fn many_equal_jobs_are_matched_quickly() {
        let log = b".a".repeat(100_000);
        let mut positions = to_run(&[&log], &b"aa".repeat(100_000));
        positions.sort_unstable();
        assert!(positions.into_iter().eq((1..200_000).step_by(2)));
    }
}
