//! The thread that uses the store. All that has piled up during one commit goes into the next.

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

/// How often it tries a full disk again, and looks for jobs from `fanpipe spool retry`.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The weight of the jobs that it reads before they are needed.
const READ_AHEAD: u64 = 2 << 20;

/// While nothing can be written, deliveries go on until this many changes are unsaved.
const MAX_UNSAVED: usize = 200_000;

/// About 100 KB of rows.
const FAILURES_PER_COMMIT: usize = 500;

pub enum Request {
    Store(Jobs),
    Save(Change),
    /// Jobs of this weight have moved on, so that more may be read.
    Refill(u64),
}

pub enum Change {
    Progress(Span),
    /// With the reason, if they have failed.
    Settled(Span, Option<String>),
    Producer(Option<(u64, Standing)>),
}

/// What one update of work has brought.
#[derive(Default)]
pub struct Update {
    pub requests: usize,
    /// These are on the disk.
    pub stored: Vec<Jobs>,
    pub loaded: Vec<Jobs>,
    pub totals: Totals,
    /// Why it cannot write at present.
    pub write_error: Option<String>,
}

/// Dropping it waits for the last changes to be saved.
pub struct StoreThread {
    /// The spool's limits on what it takes in and reads ahead bound both channels.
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
        let thread = std::thread::Builder::new().name("spool".into()).spawn(move || {
            if let Err(error) = store_loop.run(&inbox, &outbox) {
                let _ = outbox.send(Err(explain(error, &store_loop.store.database.folder)));
                wake();
            }
        })?;
        Ok(Self { requests: Some(requests), updates, unanswered: 0, thread: Some(thread) })
    }

    pub fn send(&mut self, request: Request) {
        // A thread that has stopped has said why.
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

struct StoreLoop {
    store: Store,
    unstored: Vec<Jobs>,
    unsaved: Vec<Change>,
    failures: VecDeque<Change>,
    /// The jobs before this number have been read.
    cursor: u64,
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
                    // Housekeeping can wait for a better moment.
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
            // The least harm is an attempt that goes uncounted.
            Request::Save(Change::Progress(_)) if self.is_far_behind() => {}
            Request::Save(change @ Change::Settled(_, Some(_))) => self.failures.push_back(change),
            Request::Save(change) => self.unsaved.push(change),
        }
    }

    /// Returns the jobs that it has stored. Changes go first, as they make room.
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

    /// Failures take space, so on a full disk they wait for deliveries or a purge to make some.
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

/// Not synced: a change that a power cut undoes only makes a job run again.
fn save_all(store: &mut Store, unsaved: &mut Vec<Change>) -> anyhow::Result<()> {
    let mut step = unsaved.len();
    while !unsaved.is_empty() {
        let changes = &unsaved[..step.min(unsaved.len())];
        match store.edit(false, |edit| changes.iter().try_for_each(|one| one.save(edit))) {
            Ok(()) => drop(unsaved.drain(..changes.len())),
            // Fewer may fit into what a full disk leaves for the log.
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
