//! Gives each queue a reader of its own, so that none waits behind another.

use std::collections::{BTreeMap, BTreeSet};

use fanpipe_protocol::QueueName;
use rusqlite::Connection;

use super::reader::{Found, Reader};
use crate::store::queues;

/// A named queue is read only while it has a worker, and is looked at only when it has changed.
#[derive(Default)]
pub struct Readers {
    fair: bool,
    readers: BTreeMap<QueueName, Reader>,
    served: BTreeSet<QueueName>,
    /// The queues that had waiting jobs when they were last looked at.
    waiting: BTreeSet<QueueName>,
    changed: BTreeSet<QueueName>,
    /// SQLite changes this number when another process has written.
    data_version: Option<i64>,
}

impl Readers {
    pub fn new(fair: bool) -> Self {
        Self { fair, served: [QueueName::DEFAULT].into(), ..Self::default() }
    }

    pub fn set_served(&mut self, queue: QueueName, is_served: bool) {
        match is_served {
            true => self.served.insert(queue.clone()),
            false => self.served.remove(&queue),
        };
        self.note_change(queue);
    }

    pub fn note_change(&mut self, queue: QueueName) {
        self.changed.insert(queue);
    }

    /// Every change that was noted is on disk, and has been seen by `read`.
    pub fn forget_changes(&mut self) {
        self.changed.clear();
    }

    /// Notes that jobs of this weight have left a lane, so that as much can be read again.
    pub fn release(&mut self, queue: QueueName, lane: u64, weight: u64) {
        self.readers.entry(queue.clone()).and_modify(|reader| reader.release(lane, weight));
        self.note_change(queue);
    }

    /// Returns each queue that has begun or ceased to have waiting jobs, and which of the two.
    pub fn count(&mut self, sql: &Connection) -> rusqlite::Result<Vec<(QueueName, bool)>> {
        let version = sql.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        if self.data_version.replace(version) != Some(version) {
            self.changed.extend(queues::waiting(sql)?.into_iter().chain(self.waiting.clone()));
        }
        self.changed.insert(QueueName::DEFAULT);
        let mut news = Vec::new();
        for queue in &self.changed {
            let has_waiting = queues::has_waiting(sql, queue)?;
            let is_news = match has_waiting {
                true => self.waiting.insert(queue.clone()),
                false => self.waiting.remove(queue),
            };
            news.extend(is_news.then(|| (queue.clone(), has_waiting)));
        }
        Ok(news)
    }

    /// Fills the lanes of the queues that have changed.
    pub fn read(&mut self, sql: &Connection) -> anyhow::Result<Found> {
        let mut found = Found::default();
        for queue in &self.changed {
            if !queue.is_default() && !self.waiting.contains(queue) {
                if self.readers.get(queue).is_some_and(Reader::is_empty) {
                    self.readers.remove(queue);
                }
            } else if self.served.contains(queue) {
                let sharing = if queue.is_default() { 1 } else { self.readers.len().max(1) };
                let new = || Reader::new(queue.clone(), self.fair);
                let reader = self.readers.entry(queue.clone()).or_insert_with(new);
                reader.read(sql, sharing as u64, &mut found)?;
            }
        }
        Ok(found)
    }
}
