//! The thread that reads and writes the store. All requests that arrive during one commit are
//! grouped into the next, so a slow disk costs one sync for many jobs.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fanpipe_core::{Standing, wake};
use fanpipe_message::{Jobs, Span};

use crate::edit::Edit;
use crate::error::{explain, is_disk_full, is_transient};
use crate::rows::{State, Totals};
use crate::store::Store;

/// How often the thread tries a full disk again, and looks for jobs from `fanpipe spool retry`.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The thread reads up to this weight of jobs before they are needed.
const READ_AHEAD: u64 = 2 << 20;

/// While nothing can be written, deliveries go on until this many changes are unsaved.
const MAX_UNSAVED: usize = 200_000;

/// Failures are saved in commits of this many, which is about 100 KB of rows.
const FAILURES_PER_COMMIT: usize = 500;

/// What the main thread asks the store thread to do.
pub enum Request {
    /// Adds new jobs to the end of the queue.
    Store(Jobs),
    Save(Change),
    /// Loaded jobs of this weight have been given to the output, so that as much can be read again.
    Refill(u64),
}

/// A change to what is already in the spool.
pub enum Change {
    /// These jobs are still waiting, and have a new history.
    Progress(Span),
    /// These jobs have been delivered or, if there is a reason, have failed for good.
    Settled(Span, Option<String>),
    /// The producer whose end has yet to be announced to the workers.
    Producer(Option<(u64, Standing)>),
}

/// What the store thread has done since its previous update.
#[derive(Default)]
pub struct Update {
    /// How many requests this update answers.
    pub requests: usize,
    /// New jobs that are now safe on disk.
    pub stored: Vec<Jobs>,
    /// Waiting jobs that have been read for delivery.
    pub loaded: Vec<Jobs>,
    pub totals: Totals,
    /// Why the spool cannot be written at present.
    pub write_error: Option<String>,
}

/// The main thread's handle on the store thread. Dropping it waits until the last changes are
/// saved.
pub struct StoreThread {
    /// Both channels are bounded by the spool's limits on what it takes in and reads ahead.
    requests: Option<Sender<Request>>,
    updates: Receiver<anyhow::Result<Update>>,
    unanswered: usize,
    thread: Option<JoinHandle<()>>,
}

impl StoreThread {
    pub fn start(store: Store) -> std::io::Result<Self> {
        let ((requests, inbox), (outbox, updates)) = (mpsc::channel(), mpsc::channel());
        let mut store_loop = StoreLoop {
            store,
            unstored: Vec::new(),
            unsaved: Vec::new(),
            failures: VecDeque::new(),
            cursor: 0,
            read_ahead: 0,
            write_error: None,
        };
        let thread = fanpipe_core::start_thread("spool", move || {
            if let Err(error) = store_loop.run(&inbox, &outbox) {
                let _ = outbox.send(Err(explain(error, &store_loop.store.database.folder)));
                wake();
            }
        })?;
        Ok(Self { requests: Some(requests), updates, unanswered: 0, thread: Some(thread) })
    }

    pub fn send(&mut self, request: Request) {
        // Sending fails only if the thread has stopped, and it has then sent its error as an
        // update.
        let is_sent = self.requests.as_ref().is_some_and(|requests| requests.send(request).is_ok());
        self.unanswered += usize::from(is_sent);
    }

    pub fn next_update(&mut self) -> anyhow::Result<Option<Update>> {
        let update =
            self.updates.try_recv().ok().transpose().inspect_err(|_| self.unanswered = 0)?;
        self.unanswered -= update.as_ref().map_or(0, |update| update.requests);
        Ok(update)
    }

    pub fn has_caught_up(&self) -> bool {
        self.unanswered == 0
    }
}

impl Drop for StoreThread {
    fn drop(&mut self) {
        self.requests = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// The state that lives on the store thread.
struct StoreLoop {
    store: Store,
    unstored: Vec<Jobs>,
    unsaved: Vec<Change>,
    /// Unsaved failures. They are kept apart from other changes because they take more disk space.
    failures: VecDeque<Change>,
    /// The jobs before this number have been read.
    cursor: u64,
    /// The weight of the jobs that have been read but not yet given to the output.
    read_ahead: u64,
    /// Why the last write failed, and when.
    write_error: Option<(String, Instant)>,
}

impl StoreLoop {
    fn run(
        &mut self,
        inbox: &Receiver<Request>,
        outbox: &Sender<anyhow::Result<Update>>,
    ) -> anyhow::Result<()> {
        let mut requests = 0;
        loop {
            let stored = self.write()?;
            let (loaded, totals) = (self.read()?, self.store.totals()?);
            let write_error = self.write_error.as_ref().map(|(write_error, _)| write_error.clone());
            let _ = outbox.send(Ok(Update { requests, stored, loaded, totals, write_error }));
            wake();

            requests = match inbox.recv_timeout(POLL_INTERVAL) {
                Ok(first) => [first]
                    .into_iter()
                    .chain(inbox.try_iter())
                    .map(|each| self.handle_request(each))
                    .count(),
                Err(RecvTimeoutError::Timeout) if totals.waiting == 0 => {
                    // An error is ignored, because the next idle moment tries again.
                    let _ = self.store.database.shrink();
                    0
                }
                Err(RecvTimeoutError::Timeout) => 0,
                Err(RecvTimeoutError::Disconnected) => {
                    return self.save().inspect_err(|error| {
                        log::warn!("the spool cannot be written ({error}), so some finished jobs will run again");
                    });
                }
            };
        }
    }

    fn handle_request(&mut self, request: Request) {
        match request {
            Request::Store(jobs) => self.unstored.push(jobs),
            Request::Refill(weight) => self.read_ahead -= weight,
            // Something must be dropped to bound memory. Dropping progress does the least harm,
            // because it only leaves an attempt uncounted.
            Request::Save(Change::Progress(_)) if self.is_far_behind() => {}
            Request::Save(change @ Change::Settled(_, Some(_))) => self.failures.push_back(change),
            Request::Save(change) => self.unsaved.push(change),
        }
    }

    /// Writes what it can, and returns the new jobs that it has stored. Changes are saved before
    /// new jobs, because deleting delivered jobs makes room.
    fn write(&mut self) -> anyhow::Result<Vec<Jobs>> {
        if self.write_error.as_ref().is_some_and(|(_, since)| since.elapsed() < POLL_INTERVAL) {
            return Ok(Vec::new());
        }
        if self.write_error.take().is_some() {
            let _ = self.store.database.empty_wal();
        }
        let (stored, write_error) = match self.save().and_then(|()| self.store_what_fits()) {
            Ok(stored) if self.unstored.is_empty() && self.failures.is_empty() => (stored, None),
            Ok(stored) => (stored, Some("the disk is full".into())),
            Err(error) if is_transient(&error) => (Vec::new(), Some(error.to_string())),
            Err(error) => return Err(error),
        };
        self.write_error = write_error.map(|write_error| (write_error, Instant::now()));
        Ok(stored)
    }

    /// Saves the unsaved changes. Failures take space, so on a full disk they wait until deliveries
    /// or a purge have freed some.
    fn save(&mut self) -> anyhow::Result<()> {
        save_all(&mut self.store, &mut self.unsaved)?;
        while !self.failures.is_empty() && self.store.database.may_grow()? {
            let count = self.failures.len().min(FAILURES_PER_COMMIT);
            self.unsaved.extend(self.failures.drain(..count));
            save_all(&mut self.store, &mut self.unsaved)?;
        }
        Ok(())
    }

    fn is_far_behind(&self) -> bool {
        self.unsaved.len() + self.failures.len() >= MAX_UNSAVED
    }

    fn store_what_fits(&mut self) -> anyhow::Result<Vec<Jobs>> {
        if self.unstored.is_empty() {
            return Ok(Vec::new());
        }
        let mut space = Some(self.store.database.space()?);
        let fits = |jobs: &&Jobs| {
            space = space.and_then(|space| space.checked_sub(jobs.batch.load().bytes));
            space.is_some()
        };
        let group = &self.unstored[..self.unstored.iter().take_while(fits).count()];
        if !group.is_empty() {
            self.store.edit(true, |edit| group.iter().try_for_each(|jobs| edit.add(jobs)))?;
        }
        Ok(self.unstored.drain(..group.len()).collect())
    }

    fn read(&mut self) -> anyhow::Result<Vec<Jobs>> {
        let mut loaded = Vec::new();
        while self.read_ahead < READ_AHEAD && !self.is_far_behind() {
            let waiting = match self.store.load(State::Waiting, &mut self.cursor) {
                // The jobs before the damage go out first.
                Err(_) if self.read_ahead > 0 => break,
                waiting => waiting?,
            };
            if waiting.is_empty() {
                break;
            }
            self.read_ahead += waiting.iter().map(|jobs| jobs.batch.load().bytes).sum::<u64>();
            loaded.extend(waiting);
        }
        Ok(loaded)
    }
}

/// Saves changes without syncing them. If a power cut undoes one, a job only runs again.
fn save_all(store: &mut Store, unsaved: &mut Vec<Change>) -> anyhow::Result<()> {
    let mut step = unsaved.len();
    while !unsaved.is_empty() {
        let changes = &unsaved[..step.min(unsaved.len())];
        match store.edit(false, |edit| changes.iter().try_for_each(|one| one.save(edit))) {
            Ok(()) => drop(unsaved.drain(..changes.len())),
            // A smaller commit may still fit into the space that is left for the write-ahead log.
            Err(error) if is_disk_full(&error) && step > 1 => step /= 2,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Change {
    fn save(&self, edit: &mut Edit<'_>) -> anyhow::Result<()> {
        match self {
            Self::Progress(span) => edit.update(span)?,
            Self::Settled(span, failure) => edit.settle(span, failure.as_deref())?,
            Self::Producer(state) => edit.totals.producer = *state,
        }
        Ok(())
    }
}
