//! Holds new jobs and changes until they are on disk, which can take long if the disk is full.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use fanpipe_protocol::{Jobs, ProducerState, QueueName, Span};

use crate::error::{DISK_FULL, cause, is_damage, is_disk_full, is_transient};
use crate::store::cancellations::Cancellation;
use crate::store::edit::{Edit, Ending};
use crate::store::pieces::{self, OutputId, Piece, SWEPT_AT_ONCE};
use crate::store::results::Output;
use crate::store::rows::{self, Header, State, numbers_of};
use crate::store::{Store, queues, running, unsaved};

/// How long after a failed write the next one is tried.
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// While nothing can be written, deliveries go on until this many changes are unsaved.
const MAX_UNSAVED: usize = 200_000;

/// A failure's row takes about this much, besides its reason.
const ROW_SIZE: u64 = 64;

/// Each `write` deletes discarded output in up to this many commits, which is more than can arrive
/// meanwhile.
const SWEEPS_PER_WRITE: usize = 16;

/// While nothing can be written, further ends of runs are ignored. Their producers ask again.
const MAX_COMPLETE: usize = 1024;

/// A change to what is already in the spool.
pub enum Change {
    /// These jobs are still waiting, and have a new history.
    Progress(Span),
    /// These jobs have ended. Under `--keep-results` they come with the first one's output.
    Settled(Span, Ending, Option<Output>),
    /// The job with this number has written more output.
    Piece(u64, Piece),
    /// This output is that of an attempt which does not count.
    Discard(OutputId),
    /// This batch has the wrong checksum.
    SetAside(Header),
    /// These are all the jobs that workers hold now.
    Running(Vec<Span>),
    /// The device has acted on this cancellation.
    Acknowledged(Cancellation),
    /// The producer whose end has yet to be announced to the workers of this queue.
    Producer(QueueName, Option<(u64, ProducerState)>),
}

#[derive(Default)]
pub struct Writer {
    /// New jobs, each with the name of its sender.
    unstored: Vec<(Jobs, String)>,
    unsaved: Vec<Change>,
    /// The runs to mark as complete, and those that have been since `take_completed`.
    to_complete: HashSet<u64>,
    completed: Vec<u64>,
    /// The weight of the results that have been saved since `take_saved_results`.
    saved_results: u64,
    /// Whether discarded output may be left in the spool.
    is_sweeping: bool,
    /// Why the last write failed, and when.
    error: Option<(String, Instant)>,
}

impl Writer {
    pub fn add_jobs(&mut self, jobs: Jobs, name: String) {
        self.unstored.push((jobs, name));
    }

    pub fn add_change(&mut self, change: Change) {
        match change {
            // Something must be dropped to bound memory. Dropping progress does the least harm,
            // because it only leaves an attempt uncounted.
            Change::Progress(_) if self.is_far_behind() => return,
            Change::Running(_) => self.unsaved.retain(|old| !matches!(old, Change::Running(_))),
            Change::Discard(output) => {
                let dropped = self.unsaved.extract_if(.., |old| old.output() == Some(output));
                self.saved_results += dropped.map(|old| old.result_weight()).sum::<u64>();
            }
            _ => {}
        }
        self.unsaved.push(change);
    }

    pub fn add_complete(&mut self, run: u64) {
        if self.to_complete.len() < MAX_COMPLETE {
            self.to_complete.insert(run);
        }
    }

    pub fn take_completed(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.completed)
    }

    pub fn is_far_behind(&self) -> bool {
        self.unsaved.len() >= MAX_UNSAVED
    }

    /// Whether `write` has something to do at once.
    pub fn has_work(&self) -> bool {
        (self.is_sweeping || !self.unsaved.is_empty()) && self.error.is_none()
    }

    /// Why the spool cannot be written at present.
    pub fn error(&self) -> Option<String> {
        self.error.as_ref().map(|(error, _)| error.clone())
    }

    pub fn take_saved_results(&mut self) -> u64 {
        std::mem::take(&mut self.saved_results)
    }

    /// Writes what it can, and returns the new jobs that it has stored. Changes are saved before
    /// new jobs, because deleting delivered jobs makes room.
    pub fn write(&mut self, store: &mut Store) -> anyhow::Result<Vec<Jobs>> {
        if self.error.as_ref().is_some_and(|(_, since)| since.elapsed() < RETRY_INTERVAL) {
            return Ok(Vec::new());
        }
        let saved =
            self.save(store).and_then(|()| self.sweep(store)).and_then(|()| self.complete(store));
        let (stored, error) = match saved.and_then(|()| self.store_what_fits(store)) {
            Ok(stored) if self.unstored.is_empty() && self.unsaved.is_empty() => (stored, None),
            Ok(stored) => (stored, Some(DISK_FULL.into())),
            Err(error) if is_transient(&error) => {
                (Vec::new(), Some(cause(error, &store.database.folder).to_string()))
            }
            Err(error) => return Err(error),
        };
        self.error = error.map(|error| (error, Instant::now()));
        Ok(stored)
    }

    /// Makes a last try to save the changes. It fails only if the spool is damaged.
    pub fn finish(&mut self, store: &mut Store) -> anyhow::Result<()> {
        let why = match self.save(store) {
            Ok(()) if !self.unsaved.iter().any(|change| matches!(change, Change::Settled(..))) => {
                return Ok(());
            }
            Ok(()) => DISK_FULL.into(),
            Err(error) if is_damage(&error) => return Err(error),
            Err(error) => cause(error, &store.database.folder).to_string(),
        };
        log::warn!("the spool cannot be written ({why}), so some finished jobs will run again");
        Ok(())
    }

    /// Saves the outcomes beside a spool that is damaged, and drops the other changes.
    pub fn divert(&mut self, store: &Store) {
        self.saved_results += self.unsaved.iter().map(Change::result_weight).sum::<u64>();
        let outcomes = Vec::from_iter(self.unsaved.drain(..).filter_map(|change| match change {
            Change::Settled(span, ending, output) => Some((span, ending, output)),
            _ => None,
        }));
        let folder = &store.database.folder;
        if !outcomes.is_empty()
            && let Err(error) = unsaved::append(folder, &outcomes)
        {
            let why = cause(error, folder);
            log::warn!("outcomes cannot be written ({why}), so some finished jobs will run again");
        }
    }

    /// Saves the changes. Failures and results take space, so on a full disk they wait until
    /// deliveries or a command have freed some, and the other changes pass them.
    fn save(&mut self, store: &mut Store) -> anyhow::Result<()> {
        let needs_space = self.unsaved.iter().any(|change| change.size() > 0);
        let mut space = if needs_space { store.database.space_for_outcomes()? } else { 0 };
        // A result must not pass any of its pieces.
        let mut incomplete = HashSet::new();
        let too_large = |change: &mut Change| {
            let is_behind = change.output().is_some_and(|output| incomplete.contains(&output));
            let left = space.checked_sub(change.size()).filter(|_| !is_behind);
            space = left.unwrap_or(space);
            incomplete.extend(change.output().filter(|_| left.is_none()));
            left.is_none()
        };
        let put_off: Vec<_> = self.unsaved.extract_if(.., too_large).collect();
        let result = self.save_all(store);
        for change in put_off {
            match change.is_obsolete(store) {
                true => self.saved_results += change.result_weight(),
                false => self.unsaved.push(change),
            }
        }
        result
    }

    /// Saves changes without syncing them. If a power cut undoes one, a job only runs again.
    fn save_all(&mut self, store: &mut Store) -> anyhow::Result<()> {
        let mut step = self.unsaved.len();
        while !self.unsaved.is_empty() {
            let changes = &self.unsaved[..step.min(self.unsaved.len())];
            match store.edit(false, |edit| changes.iter().try_for_each(|one| one.save(edit))) {
                Ok(()) => {
                    let saved = self.unsaved.drain(..changes.len());
                    self.saved_results += saved.map(|change| change.result_weight()).sum::<u64>();
                }
                // A smaller commit may still fit into the write-ahead log.
                Err(error) if is_disk_full(&error) && step > 1 => step /= 2,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Deletes some of the output that this device, an earlier one or a command has discarded.
    fn sweep(&mut self, store: &mut Store) -> anyhow::Result<()> {
        for _ in 0..SWEEPS_PER_WRITE {
            self.is_sweeping = pieces::next_discarded(&store.database.connection)?.is_some();
            if !self.is_sweeping {
                break;
            }
            store.edit(false, |edit| Ok(pieces::sweep(edit.sql, SWEPT_AT_ONCE)?))?;
        }
        Ok(())
    }

    /// This is synced, because the producers exit once they have the answer.
    fn complete(&mut self, store: &mut Store) -> anyhow::Result<()> {
        if !self.to_complete.is_empty() {
            store.edit(true, |edit| {
                Ok(self.to_complete.iter().try_for_each(|&run| edit.complete(run))?)
            })?;
            self.completed.extend(self.to_complete.drain());
        }
        Ok(())
    }

    fn store_what_fits(&mut self, store: &mut Store) -> anyhow::Result<Vec<Jobs>> {
        if self.unstored.is_empty() {
            return Ok(Vec::new());
        }
        store.database.reserve_wal();
        let mut space = Some(store.database.space_for_jobs()?);
        let fits = |(jobs, _): &&(Jobs, String)| {
            space = space.and_then(|space| space.checked_sub(jobs.batch.load().bytes));
            space.is_some()
        };
        let mut count = self.unstored.iter().take_while(fits).count();
        while count > 0 {
            let group = &self.unstored[..count];
            match store
                .edit(true, |edit| group.iter().try_for_each(|(jobs, name)| edit.add(jobs, name)))
            {
                // Under a quota there is less room than the file system reports.
                Err(error) if is_disk_full(&error) => count /= 2,
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        Ok(self.unstored.drain(..count).map(|(jobs, _)| jobs).collect())
    }
}

impl Change {
    /// The weight of the output that it holds in memory.
    pub fn result_weight(&self) -> u64 {
        match self {
            Self::Settled(_, _, Some(output)) => output.weight_of_row(),
            Self::Piece(_, piece) => piece.bytes.len() as u64,
            _ => 0,
        }
    }

    /// The output in pieces that it adds to.
    fn output(&self) -> Option<OutputId> {
        match self {
            Self::Settled(_, _, Some(output)) => output.pieces.map(|pieces| pieces.output),
            Self::Piece(_, piece) => Some(piece.output),
            _ => None,
        }
    }

    /// About how many bytes it adds to the spool.
    fn size(&self) -> u64 {
        self.result_weight()
            + match self {
                Self::Settled(_, Ending::Failed(reason), _) => ROW_SIZE + reason.len() as u64,
                _ => 0,
            }
    }

    /// Whether a command has deleted the jobs that it concerns.
    fn is_obsolete(&self, store: &Store) -> bool {
        let numbers = match self {
            Self::Settled(span, ..) => numbers_of(span),
            &Self::Piece(job, _) => job..job + 1,
            _ => return false,
        };
        rows::spans(&store.database.connection, State::Waiting, numbers, 1)
            .is_ok_and(|left| left.is_empty())
    }

    fn save(&self, edit: &mut Edit<'_>) -> anyhow::Result<()> {
        match self {
            Self::Progress(span) => edit.update(span)?,
            Self::Settled(span, ending, output) => {
                edit.settle(span, ending, output.as_ref())?;
            }
            Self::Piece(job, piece) => edit.add_piece(*job, piece)?,
            Self::Discard(output) => edit.discard(*output)?,
            Self::SetAside(header) => edit.set_aside(header)?,
            Self::Running(spans) => running::replace(edit.sql, spans)?,
            Self::Acknowledged(cancellation) => cancellation.remove(edit.sql)?,
            Self::Producer(queue, state) if queue.is_default() => edit.totals.producer = *state,
            Self::Producer(queue, state) => queues::set_producer(edit.sql, queue, *state)?,
        }
        Ok(())
    }
}
