//! Chooses the waiting jobs of one queue that are read into memory before they are needed.
//!
//! Jobs are read into *lanes*, which then take turns. Under `--fair` each submission is a lane, and
//! otherwise all jobs are in lane 0.

use std::collections::HashMap;

use anyhow::ensure;
use bytes::Bytes;
use fanpipe_protocol::{Batch, Jobs, Load, QueueName, Room};
use rusqlite::Connection;

use crate::error::Damaged;
use crate::store::queues;
use crate::store::rows::{self, Header, Selection, State, numbers_of};
use crate::store::submissions::{self, Submission};

/// Without `--fair`, jobs are read ahead up to this weight.
const READ_AHEAD: u64 = 2 << 20;

/// Under `--fair`, a lane's share is this weight divided by the number of lanes. The earlier lanes
/// keep what they have when another comes, so a newcomer never waits for memory.
const SHARED: u64 = 1 << 20;

/// A whole batch is read for each share, so smaller shares would waste too much.
const LEAST_SHARE: u64 = 16 * 1024;

/// Further submissions get their turns as lanes become free.
const MAX_LANES: usize = 1024;

/// Only very large jobs reach this before the lanes have their shares.
const MAX_WEIGHT: u64 = 64 << 20;

/// What one call of `Reader::read` has found.
#[derive(Default)]
pub struct Found {
    pub jobs: Vec<Jobs>,
    /// The numbers of the batches that the jobs come from.
    pub batches: Vec<u64>,
    /// Jobs that were cancelled, and have not been deleted yet.
    pub cancelled: Vec<Selection>,
    /// Batches with the wrong checksum.
    pub damaged: Vec<Header>,
}

#[derive(Default)]
pub struct Reader {
    queue: QueueName,
    fair: bool,
    /// For each lane, the number before which its jobs have been read.
    cursors: HashMap<u64, u64>,
    /// When there are this many cursors, those of finished submissions are dropped.
    cursor_limit: usize,
    /// For each lane that has any, the weight of the jobs that are read but not yet delivered.
    in_memory: HashMap<u64, u64>,
    weight: u64,
    /// The submission that was served last, by the number of its first job.
    last_served: u64,
}

impl Reader {
    pub fn new(queue: QueueName, fair: bool) -> Self {
        Self { queue, fair, ..Self::default() }
    }

    /// Whether all that it has read has left its lanes.
    pub fn is_empty(&self) -> bool {
        self.weight == 0
    }

    /// Notes that jobs of this weight have left the lane, so that as much can be read again.
    pub fn release(&mut self, lane: u64, weight: u64) {
        self.weight -= weight;
        let left = self.in_lane(lane) - weight;
        match left {
            0 => self.in_memory.remove(&lane),
            _ => self.in_memory.insert(lane, left),
        };
    }

    /// Fills the lanes. This many `queues` share the memory.
    pub fn read(&mut self, sql: &Connection, queues: u64, found: &mut Found) -> anyhow::Result<()> {
        match self.fair {
            true => self.fill_in_turn(sql, SHARED / queues, found),
            false => self.fill(sql, None, (READ_AHEAD / queues).max(LEAST_SHARE), found),
        }
    }

    /// Goes once round the submissions, or as far as there is memory for.
    fn fill_in_turn(
        &mut self,
        sql: &Connection,
        shared: u64,
        found: &mut Found,
    ) -> anyhow::Result<()> {
        self.drop_finished_cursors(sql)?;
        let mut waiting = sql.prepare_cached(
            "SELECT run, first, next FROM submissions
             WHERE waiting > 0 AND queue = ? AND first > ? AND first <= ? ORDER BY first",
        )?;
        let queue = self.queue.clone();
        for [after, last] in [[self.last_served, i64::MAX as u64], [0, self.last_served]] {
            for row in waiting
                .query_map((queue.as_str(), after, last), |row| <(i64, u64, u64)>::try_from(row))?
            {
                if self.in_memory.len() >= MAX_LANES || self.weight >= MAX_WEIGHT {
                    return Ok(());
                }
                let (run, first, next) = row?;
                let run = run.cast_unsigned();
                if *self.cursors.entry(run).or_insert(first) < next {
                    let share = shared / (self.in_memory.len() as u64 + 1);
                    self.fill(sql, Some(run), share.max(LEAST_SHARE), found)?;
                }
                self.last_served = first;
            }
        }
        Ok(())
    }

    /// Reads the jobs of one submission, or of all, until their lane holds its share.
    fn fill(
        &mut self,
        sql: &Connection,
        run: Option<u64>,
        share: u64,
        found: &mut Found,
    ) -> anyhow::Result<()> {
        let lane = run.unwrap_or(0);
        let mut last_looked_up: Option<Submission> = None;
        // Jobs that are passed over count too, so that a long stretch of them is read in parts.
        let mut passed_over = 0;
        while self.in_lane(lane) + passed_over < share {
            let cursor = self.cursors.entry(lane).or_default();
            let Some(waiting) = rows::select(sql, State::Waiting, run, *cursor, usize::MAX)? else {
                // Jobs that count as waiting but cannot be found would be waited for in vain.
                let has_waiting = run.is_some() || rows::totals(sql)?.waiting > 0;
                ensure!(
                    !has_waiting || rows::select(sql, State::Waiting, run, 0, 1)?.is_some(),
                    Damaged::From(*cursor)
                );
                break;
            };
            let header = waiting.header;
            *cursor = header.end();
            let submission = match &last_looked_up {
                Some(known) if known.run == header.id.run => known,
                _ => last_looked_up.insert(
                    submissions::get(sql, header.id.run)?.ok_or(Damaged::From(header.first))?,
                ),
            };
            if submission.queue != self.queue {
                *cursor = queues::next_batch(sql, &self.queue, header.end())?;
                continue;
            }
            if header.first < submission.cancelled_before {
                passed_over += Load::of_one(0).bytes;
                found.cancelled.push(waiting);
                continue;
            }
            let Some(mut jobs) = waiting.read(sql)? else {
                found.damaged.push(header);
                continue;
            };
            if (self.fair || !self.queue.is_default()) && header.weight > share {
                jobs = copy_front(jobs, share);
                *cursor = jobs.last().map_or(*cursor, |last| numbers_of(&last.span()).end);
            }
            found.batches.push(header.first);
            for mut jobs in jobs {
                (jobs.ticket.lane, jobs.has_fields) = (lane, submission.has_fields);
                jobs.place.queue = self.queue.clone();
                *self.in_memory.entry(lane).or_default() += jobs.batch.load().bytes;
                self.weight += jobs.batch.load().bytes;
                found.jobs.push(jobs);
            }
        }
        Ok(())
    }

    fn in_lane(&self, lane: u64) -> u64 {
        self.in_memory.get(&lane).copied().unwrap_or(0)
    }

    fn drop_finished_cursors(&mut self, sql: &Connection) -> rusqlite::Result<()> {
        if self.cursors.len() > self.cursor_limit {
            for (run, cursor) in std::mem::take(&mut self.cursors) {
                if submissions::get(sql, run)?.is_some_and(|submission| submission.waiting > 0) {
                    self.cursors.insert(run, cursor);
                }
            }
            self.cursor_limit = MAX_LANES + 2 * self.cursors.len();
        }
        Ok(())
    }
}

/// The leading jobs up to this weight, and at least one. They are copied, as they would otherwise
/// keep their whole batch in memory.
fn copy_front(all: Vec<Jobs>, weight: u64) -> Vec<Jobs> {
    let (mut front, mut taken) = (Vec::new(), Load::ZERO);
    for mut jobs in all {
        if let Some(part) = jobs.take_front(Room::under(Load::new(u64::MAX, weight), taken)) {
            taken += part.batch.load();
            let copy =
                Batch::parse(Bytes::copy_from_slice(part.batch.bytes()), part.batch.layout());
            front.push(Jobs { batch: copy.unwrap_or(part.batch), ..part });
        }
        if !jobs.is_empty() {
            break;
        }
    }
    front
}
