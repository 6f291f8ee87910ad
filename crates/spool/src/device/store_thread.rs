//! The thread that reads and writes the store. All requests that arrive during one commit are
//! grouped into the next, so a slow disk costs one sync for many jobs.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use fanpipe_os::wake;
use fanpipe_protocol::{Jobs, QueueName};

use super::reader::Found;
use super::readers::Readers;
use super::writer::{Change, Writer};
use crate::error::{explain, is_damage};
use crate::store::Store;
use crate::store::cancellations::{self, Cancellation};
use crate::store::edit::Ending;
use crate::store::pieces;
use crate::store::rows::Totals;
use crate::store::submissions::Id;

/// How often an idle thread looks for what `fanpipe spool` has changed.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What the main thread asks the store thread to do.
pub enum Request {
    /// Adds new jobs to the end of the queue. They come with the name of their sender.
    Store(Jobs, String),
    Save(Change),
    /// Marks this run's submission as complete.
    Complete(u64),
    /// Loaded jobs of this weight have left their lane, so that as much can be read again.
    Refill {
        queue: QueueName,
        lane: u64,
        weight: u64,
    },
    /// Whether this named queue has a worker.
    Serve(QueueName, bool),
    /// Saves that jobs of this queue have ended. The update that has the new totals then also says
    /// whether the queue is empty, so a device cannot leave before its workers have heard of that.
    Settle(QueueName, Change),
}

/// What the store thread has done since its previous update.
#[derive(Default)]
pub struct Update {
    /// How many requests this update answers.
    pub requests: usize,
    /// New jobs that are now safe on disk.
    pub stored: Vec<Jobs>,
    /// The runs whose completion is now safe on disk.
    pub completed: Vec<u64>,
    /// The weight of the results that have been saved.
    pub saved_results: u64,
    /// Waiting jobs that have been read for delivery.
    pub loaded: Vec<Jobs>,
    /// New cancellations. They concern the jobs of this update and of all earlier ones.
    pub cancellations: Vec<Cancellation>,
    pub totals: Totals,
    /// The queues that have begun (true) or ceased to have waiting jobs.
    pub backlogs: Vec<(QueueName, bool)>,
    /// Why the spool cannot be written at present.
    pub write_error: Option<String>,
    /// Why no more jobs can be read. The outcomes of those that were read can still be saved.
    pub read_error: Option<anyhow::Error>,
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
    pub fn start(store: Store, fair: bool) -> std::io::Result<Self> {
        let ((requests, inbox), (outbox, updates)) = (mpsc::channel(), mpsc::channel());
        let totals = store.totals().unwrap_or_default();
        let mut store_loop = StoreLoop {
            store,
            writer: Writer::default(),
            reader: Some(Readers::new(fair)),
            cancellations: Vec::new(),
            requests: 0,
            totals,
        };
        let thread =
            fanpipe_os::start_thread("spool", move || match store_loop.run(&inbox, &outbox) {
                Ok(()) => {}
                Err(error) if is_damage(&error) => store_loop.run_damaged(error, &inbox, &outbox),
                Err(error) => {
                    let _ = outbox.send(Err(store_loop.give_up(error)));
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
    writer: Writer,
    /// `None` once reading has failed.
    reader: Option<Readers>,
    /// The pending cancellations that the main thread has been told of.
    cancellations: Vec<Cancellation>,
    /// How many requests the next update answers.
    requests: usize,
    /// The totals of the latest update.
    totals: Totals,
}

impl StoreLoop {
    fn run(
        &mut self,
        inbox: &Receiver<Request>,
        outbox: &Sender<anyhow::Result<Update>>,
    ) -> anyhow::Result<()> {
        // The jobs that an earlier device left running will run again.
        for (output, _) in pieces::arriving(&self.store.database.connection)? {
            self.writer.add_change(Change::Discard(output));
        }
        loop {
            let update = self.work()?;
            let is_drained = update.totals.waiting == 0;
            let _ = outbox.send(Ok(update));
            wake();

            let pause = if self.writer.has_work() { Duration::ZERO } else { POLL_INTERVAL };
            match inbox.recv_timeout(pause) {
                Ok(first) => self.handle_requests(first, inbox),
                Err(RecvTimeoutError::Timeout) if is_drained => {
                    // An error is ignored, because the next idle moment tries again.
                    let _ = self.store.database.shrink();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    // The main thread reads no more updates, so it cannot tell the user.
                    return self.writer.finish(&mut self.store).inspect_err(|_| {
                        log::warn!("the spool is damaged; run `fanpipe spool repair`");
                    });
                }
            }
        }
    }

    /// Stops the device, and meanwhile keeps the outcomes of the jobs that it has dealt. They would
    /// otherwise run again after the repair.
    fn run_damaged(
        &mut self,
        error: anyhow::Error,
        inbox: &Receiver<Request>,
        outbox: &Sender<anyhow::Result<Update>>,
    ) {
        let mut error = Some(self.give_up(error));
        loop {
            self.writer.divert(&self.store);
            let (requests, read_error) = (std::mem::take(&mut self.requests), error.take());
            let (saved_results, totals) = (self.writer.take_saved_results(), self.totals);
            let update =
                Update { requests, saved_results, totals, read_error, ..Update::default() };
            let _ = outbox.send(Ok(update));
            wake();
            let Ok(first) = inbox.recv() else { return };
            self.handle_requests(first, inbox);
        }
    }

    fn handle_requests(&mut self, first: Request, inbox: &Receiver<Request>) {
        for request in [first].into_iter().chain(inbox.try_iter()) {
            self.requests += 1;
            self.handle_request(request);
        }
    }

    fn handle_request(&mut self, request: Request) {
        match request {
            Request::Store(jobs, name) => self.writer.add_jobs(jobs, name),
            Request::Complete(run) => self.writer.add_complete(run),
            Request::Save(change) => self.writer.add_change(change),
            Request::Refill { queue, lane, weight } => {
                self.with_reader(|it| it.release(queue, lane, weight))
            }
            Request::Serve(queue, is_served) => {
                self.with_reader(|it| it.set_served(queue, is_served))
            }
            Request::Settle(queue, change) => {
                self.writer.add_change(change);
                self.with_reader(|it| it.note_change(queue));
            }
        }
    }

    fn with_reader(&mut self, act: impl FnOnce(&mut Readers)) {
        if let Some(reader) = &mut self.reader {
            act(reader);
        }
    }

    fn work(&mut self) -> anyhow::Result<Update> {
        let stored = self.writer.write(&mut self.store)?;
        let mut backlogs = Vec::new();
        if let Some(reader) = &mut self.reader {
            stored.iter().for_each(|jobs| reader.note_change(jobs.place.queue.clone()));
            backlogs = reader.count(&self.store.database.connection)?;
        }
        let (loaded, read_error) = match self.read() {
            Ok(loaded) => (loaded, None),
            Err(error) => (Vec::new(), Some(self.give_up(error))),
        };
        if !self.writer.has_work() && self.writer.error().is_none() {
            self.with_reader(Readers::forget_changes);
        }
        let pending = cancellations::pending(&self.store.database.connection)?;
        let known = std::mem::replace(&mut self.cancellations, pending.clone());
        self.totals = self.store.totals()?;
        Ok(Update {
            requests: std::mem::take(&mut self.requests),
            stored,
            completed: self.writer.take_completed(),
            saved_results: self.writer.take_saved_results(),
            loaded,
            cancellations: pending.into_iter().filter(|each| !known.contains(each)).collect(),
            totals: self.totals,
            backlogs,
            write_error: self.writer.error(),
            read_error,
        })
    }

    fn read(&mut self) -> anyhow::Result<Vec<Jobs>> {
        let Some(reader) = self.reader.as_mut().filter(|_| !self.writer.is_far_behind()) else {
            return Ok(Vec::new());
        };
        let Found { jobs, batches, cancelled, damaged } = reader.read(&*self.store.snapshot()?)?;
        if !batches.is_empty() {
            self.store.check_deletable(&batches)?;
        }
        for span in cancelled.into_iter().flat_map(|selection| selection.spans) {
            self.writer.add_change(Change::Settled(span, Ending::Cancelled, None));
        }
        for header in damaged {
            let (first, last) = (header.id.position, header.id_of(header.end() - 1).position);
            log::error!(
                "jobs {first} to {last} of submission {} are damaged on disk, so they are set aside and the others go on",
                Id(header.id.run)
            );
            self.writer.add_change(Change::SetAside(header));
        }
        Ok(jobs)
    }

    /// Reads no more, and words the error for the user.
    fn give_up(&mut self, error: anyhow::Error) -> anyhow::Error {
        self.reader = None;
        let database = &self.store.database;
        if let Some(lock) = database.lock.as_ref().filter(|_| is_damage(&error)) {
            // Otherwise later devices would deal the same jobs, only to fail at the same place.
            let _ = lock.set_mark(&database.folder, true);
        }
        explain(error, &database.folder)
    }
}
