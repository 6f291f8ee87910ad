//! Notes which job each slot is working on, for `fanpipe top`.

use std::collections::BTreeMap;
use std::iter;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fanpipe_os::terminal::write_escaped;
use fanpipe_protocol::worker::Slot;
use fanpipe_protocol::{Jobs, Message};
use fanpipe_report::{RunningJob, Slots, uptime_at};

pub struct Activity {
    jobs: Mutex<BTreeMap<Slot, RunningJob>>,
    jobs_have_ids: bool,
}

/// A slot's job is listed until this is dropped.
pub struct Listed<'a>(&'a Activity, Slot);

impl Activity {
    pub fn new(jobs_have_ids: bool) -> Self {
        Self { jobs: Mutex::default(), jobs_have_ids }
    }

    /// Lists the first of `jobs`, which has run for `age` in a batch of `count`. The slot's earlier
    /// job must no longer be listed.
    pub fn list(&self, slot: Slot, jobs: &Jobs, count: u64, age: Duration) -> Listed<'_> {
        let job = RunningJob {
            slot,
            started: uptime_at(Instant::now()).saturating_sub(age.as_micros() as u64),
            attempt: jobs.history.attempt,
            id: self.jobs_have_ids.then(|| jobs.id.to_string()),
            more: count.saturating_sub(1),
            text: Some(excerpt(jobs.batch.first())),
        };
        self.jobs().insert(slot, job);
        Listed(self, slot)
    }

    /// The jobs that have run longest, as many as a report holds.
    pub fn longest(&self) -> Vec<RunningJob> {
        let jobs = self.jobs();
        let mut longest = Vec::from_iter(jobs.values());
        longest.sort_by_key(|job| job.started);
        longest.into_iter().take(Slots::MAX_JOBS).cloned().collect()
    }

    fn jobs(&self) -> MutexGuard<'_, BTreeMap<Slot, RunningJob>> {
        self.jobs.lock().expect("no holder panics")
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.jobs().remove(&self.1);
    }
}

/// The start of a message, or the name of a block. It copies no more than it needs.
fn excerpt(message: Message<'_>) -> String {
    let joined = message.label().frames().flat_map(|frame| iter::once(&b'\t').chain(frame)).skip(1);
    // A character that this cuts in two lies beyond the limit.
    let start = Vec::from_iter(joined.take(RunningJob::MAX_TEXT + size_of::<char>()).copied());
    let mut escaped = Vec::new();
    write_escaped(&mut escaped, &start).expect("a vector takes every write");
    let is_cut = escaped.len() > RunningJob::MAX_TEXT;
    escaped.truncate(RunningJob::MAX_TEXT);
    let whole = escaped.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    format!("{whole}{}", if is_cut { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_escaped_and_ends_with_a_whole_character() {
        let of = |bytes: &[u8]| excerpt(Message::single(bytes));
        assert_eq!(of(b""), "");
        assert_eq!(of(b"a \"b\"\x1b[2J\n\xff"), r#"a "b"\u{1b}[2J\n\xff"#);
        assert_eq!(of(&[b'a'; 120]), "a".repeat(120));
        let euros = |count| format!("a{}", "€".repeat(count));
        assert_eq!(of(euros(1000).as_bytes()), euros(39) + "...");
        assert_eq!(of(&[0x1b; 1000]).len(), 123);
    }
}
