//! The sink that acknowledges jobs once they are on disk, and delivers them from there to the
//! device's real sink.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Feedback, Halt, QueueSink, Queues, Sink, SinkStatus, Slots, Stage};
use fanpipe_net::{Attachment, Wait, WaitKind, Watch};
use fanpipe_os::process_id;
use fanpipe_protocol::{
    Capacity, Event, Extensions, Jobs, Load, Outcome, Peer, QueueName, Room, Shelf, Span, Ticket,
    Verdict, Workers,
};
use fanpipe_report::SpoolCounts;

use super::SpoolConfig;
use super::admission::Admission;
use super::outputs::Outputs;
use super::queue::QueueState;
use super::store_thread::{Request, StoreThread};
use super::turns::Turns;
use super::writer::Change;
use crate::store::cancellations::Cancellation;
use crate::store::edit::Ending;
use crate::store::rows::Totals;
use crate::store::submissions::{self, Id};
use crate::store::{Store, queues};
use crate::wording::counted;

/// While results of this weight wait in memory for a commit, no new job starts, and running ones get no
/// credit for more output.
const MAX_UNSAVED_RESULTS: u64 = 8 << 20;

/// A lighter batch takes more memory than the output's mark counts, so it stays here until needed.
const SMALL_BATCH: u64 = 16 * 1024;

/// For the same reason, a small batch waits while the receivers hold this many jobs. A consumer that
/// prints would otherwise take 65,000 of them at once.
const MAX_DEALT_FOR_SMALL: u64 = 10_000;

/// After this many batches the output gets to send them.
const BATCHES_PER_TURN: usize = 1024;

/// The record of the running jobs is written at most this often.
const RUNNING_INTERVAL: Duration = Duration::from_millis(50);

/// What `fanpipe spool list` calls senders in the modes that have no names.
const NAMELESS: &str = "plain or pubsub";

/// A queue on disk in front of another sink, the `output`.
pub struct Spool {
    store_thread: StoreThread,
    output: Box<dyn QueueSink>,
    config: SpoolConfig,
    admission: Admission,
    /// The selected queue, and the others.
    queue: QueueState,
    shelf: Shelf<QueueState>,
    /// The named queues that need a turn.
    due: BTreeSet<QueueName>,
    /// The queue of each running job that has sent output.
    writing: HashMap<Ticket, QueueName>,
    outputs: Outputs,
    /// The weight of the results that are not on disk yet.
    unsaved_results: u64,
    /// The running jobs as they were last saved, and when that was.
    running: Option<(Vec<Span>, Instant)>,
    /// With this error the device exits, once the outcomes of its running jobs are saved.
    read_error: Option<anyhow::Error>,
    /// The queues whose senders have jobs that wait for credit.
    with_backlog: BTreeSet<QueueName>,
    feedback: VecDeque<Feedback>,
    /// The waiting jobs are safe on disk, so after a signal it finishes only those that were sent.
    is_stopping: bool,
}

impl Spool {
    /// Claims the spool, opens the output and starts the store thread. `mark` limits the jobs that
    /// wait in memory to be stored.
    pub fn open(
        config: &SpoolConfig,
        mark: Load,
        open_output: impl FnOnce() -> anyhow::Result<Box<dyn QueueSink>>,
    ) -> anyhow::Result<Self> {
        let store = Store::claim(&config.folder, config.max_weight)?;
        let output = open_output()?;
        let totals @ Totals { waiting, failed, .. } = store.totals()?;
        let folder = store.database.folder.display();
        log::info!("the spool {folder} has {waiting} jobs waiting and {failed} failed");
        if let damaged @ 1.. = submissions::damaged(&store.database.connection)? {
            let jobs = counted(damaged, "damaged job");
            log::warn!("it has set aside {jobs}; `fanpipe spool list` shows whose");
        }
        let (mut queue, mut shelf) = (QueueState::new(totals.producer), Shelf::default());
        for (name, producer) in queues::producers(&store.database.connection)? {
            shelf.others.insert(name, QueueState::new(Some(producer)));
        }
        // No producer's end may be announced before it is known which queues have jobs.
        for name in queues::waiting(&store.database.connection)? {
            state_of(&name, &mut shelf, &mut queue).has_waiting = true;
        }
        Ok(Self {
            due: shelf.others.keys().cloned().collect(),
            queue,
            shelf,
            writing: HashMap::new(),
            admission: Admission::new(store.max_weight, mark, totals),
            store_thread: StoreThread::start(store, config.fair)?,
            output,
            config: config.clone(),

            outputs: Outputs::new(),
            unsaved_results: 0,
            running: None,
            read_error: None,
            with_backlog: BTreeSet::new(),
            feedback: VecDeque::new(),
            is_stopping: false,
        })
    }

    /// The state of any queue. A named one then gets a turn, to act on the change.
    fn change(&mut self, name: &QueueName) -> &mut QueueState {
        self.due.extend((!name.is_default()).then(|| name.clone()));
        state_of(name, &mut self.shelf, &mut self.queue)
    }

    fn handle_store_updates(&mut self, now: Instant) -> Result<(), Halt> {
        while let Some(update) = self.store_thread.next_update().map_err(Halt::Refused)? {
            for jobs in update.stored {
                self.admission.unstored -= jobs.batch.load();
                self.change(&jobs.place.queue).unstored -= jobs.len();
                self.feedback.push_back(Feedback::Outcome(jobs.ended(Verdict::Stored)));
            }
            for mut jobs in update.loaded {
                jobs.wants_output = self.config.keep_results;
                jobs.extensions.set(Extensions::OUTPUT_PIECES, self.config.keep_results);
                self.change(&jobs.place.queue).loaded.push(jobs);
            }
            for (name, has_waiting) in update.backlogs {
                self.change(&name).has_waiting = has_waiting;
            }
            // The update may have made room for the senders, or have ended a pause of all deliveries.
            self.due.extend(self.with_backlog.iter().filter(|name| !name.is_default()).cloned());
            if self.has_too_many_results() && update.saved_results > 0 {
                self.due.extend(self.shelf.others.keys().cloned());
            }
            self.feedback.extend(update.completed.into_iter().map(Feedback::Completed));
            self.unsaved_results -= update.saved_results;
            self.admission.totals = update.totals;
            self.admission.write_error = update.write_error;
            for cancellation in update.cancellations {
                self.cancel_in_memory(cancellation, now)?;
            }
            if let Some(error) = update.read_error {
                self.read_error = Some(error);
                self.handle_event(Event::Shutdown)?;
            }
        }
        Ok(())
    }

    /// Drops the cancelled jobs that were read ahead. The command that waits for this then deletes
    /// all that are not running.
    fn cancel_in_memory(&mut self, cancellation: Cancellation, now: Instant) -> Result<(), Halt> {
        let Cancellation { run, before, kills, .. } = cancellation;
        log::info!("submission {} is cancelled", Id(run));
        // The last one is `default`, which is then selected again.
        for name in Vec::from_iter(self.shelf.others.keys().cloned().chain([QueueName::DEFAULT])) {
            self.switch_to(&name, now)?;
            for jobs in self.change(&name).loaded.take_cancelled(run, before) {
                self.refill(&jobs);
                self.save_outcome(jobs.ended(Verdict::Dropped));
            }
            self.output.cancel(run, before);
            if kills {
                self.output.handle_event(Event::Kill(run))?;
            }
            self.handle_output_feedback();
        }
        self.running = None;
        self.save_running(now);
        self.save(Change::Acknowledged(cancellation));
        Ok(())
    }

    fn switch_to(&mut self, name: &QueueName, now: Instant) -> Result<(), Halt> {
        let Some(output) = self.output.queues() else { return Ok(()) };
        self.shelf.select(name, &mut self.queue, || QueueState::new(None));
        output.select(name, now)
    }

    /// Gives the output as many jobs as it takes. Under `--fair` that is only what it can send at
    /// once, so that a submission which arrives later still gets the next turn.
    fn deliver(&mut self, now: Instant) -> Result<(), Halt> {
        let turn = self.demand().div_ceil(self.queue.loaded.lanes().max(1));
        for _ in 0..BATCHES_PER_TURN {
            let room = self.output.room().at_most(turn.min(self.demand()));
            let Some(jobs) = self.can_deliver().then(|| self.queue.loaded.take(room)).flatten()
            else {
                break;
            };
            self.refill(&jobs);
            self.output.put(jobs, now)?;
        }
        Ok(())
    }

    /// A named queue is not read until it has a worker, so the output never sees its jobs wait.
    fn unserved_queue(&self) -> Option<Wait> {
        let is_unserved = |queue: &QueueState| queue.has_waiting && !queue.is_served;
        let mut named = self.shelf.others.iter().filter(|(name, _)| !name.is_default());
        let (name, _) = named.find(|(_, queue)| is_unserved(queue))?;
        Some(WaitKind::NoWorker.because(format!(
            "no consumer serves the queue {name} yet; start a `fanpipe-consumer --queue {name}`"
        )))
    }

    fn has_too_many_results(&self) -> bool {
        self.unsaved_results >= MAX_UNSAVED_RESULTS
    }

    /// How many jobs the output should be given now.
    fn demand(&self) -> u64 {
        let is_small =
            self.queue.loaded.front().is_some_and(|jobs| jobs.batch.load().bytes < SMALL_BATCH);
        match self.output.demand() {
            _ if is_small && self.output.capacity().dealt >= MAX_DEALT_FOR_SMALL => 0,
            // Each of a thousand queues could otherwise fill an output of its own.
            demand if self.config.fair || !self.shelf.selected().is_default() => demand,
            0 if is_small => 0,
            _ => u64::MAX,
        }
    }

    fn refill(&mut self, gone: &Jobs) {
        let (lane, weight) = (gone.ticket.lane, gone.batch.load().bytes);
        self.store_thread.send(Request::Refill { queue: gone.place.queue.clone(), lane, weight });
    }

    fn save_running(&mut self, now: Instant) {
        if self.running.as_ref().is_some_and(|(_, saved)| now < *saved + RUNNING_INTERVAL) {
            return;
        }
        let running = self.output.running();
        if self.running.as_ref().is_none_or(|(saved, _)| *saved != running) {
            self.save(Change::Running(running.clone()));
            self.running = Some((running, now));
        }
    }

    /// Tells the output of the producers, apart from an end that has to wait for the stored jobs.
    fn announce_producers(&mut self, now: Instant) -> Result<(), Halt> {
        let before = self.queue.producer_end.to_remember();
        let has_backlog = self.queue.has_waiting || self.queue.unstored > 0;
        let received = std::mem::take(&mut self.queue.announcements);
        for (id, state) in self.queue.producer_end.announce(received, has_backlog, now) {
            self.output.handle_event(Event::Producer(id, state))?;
        }
        if self.queue.producer_end.to_remember() != before {
            self.save(Change::Producer(
                self.shelf.selected().clone(),
                self.queue.producer_end.to_remember(),
            ));
        }
        Ok(())
    }

    fn handle_output_feedback(&mut self) {
        while let Some(span) = self.output.poll_progress() {
            self.save(Change::Progress(span));
        }
        while let Some(feedback) = self.output.poll_feedback() {
            match feedback {
                Feedback::Outcome(outcome) => self.save_outcome(outcome),
                Feedback::Output(piece) => {
                    if piece.is_first {
                        self.writing.insert(piece.job.ticket, piece.job.place.queue.clone());
                    }
                    self.outputs.receive(&piece);
                    self.save_outputs();
                }
                other => self.feedback.push_back(other),
            }
        }
    }

    /// Records that jobs were delivered, have failed or were cancelled. With any other verdict they
    /// stay waiting on disk.
    fn save_outcome(&mut self, mut outcome: Outcome) {
        let span = outcome.jobs.span().after_run();
        let ending = match &outcome.verdict {
            Verdict::Failed(reason) => Some(Ending::Failed(reason.clone())),
            Verdict::Dropped => Some(Ending::Cancelled),
            verdict => verdict.is_success().then_some(Ending::Done),
        };
        let has_run = matches!(ending, Some(Ending::Done | Ending::Failed(_)));
        let output = (has_run && self.config.keep_results).then(|| self.outputs.take(&mut outcome));
        self.outputs.forget(&outcome);
        self.writing.remove(&outcome.jobs.ticket);
        self.save_outputs();
        if let Some(ending) = ending {
            let change = Change::Settled(span, ending, output);
            self.unsaved_results += change.result_weight();
            self.store_thread.send(Request::Settle(outcome.jobs.place.queue.clone(), change));
        }
        self.feedback.extend(has_run.then_some(Feedback::Unspooled(outcome)));
    }

    fn save_outputs(&mut self) {
        while let Some(change) = self.outputs.next_change() {
            self.save(change);
        }
    }

    fn save(&mut self, change: Change) {
        self.unsaved_results += change.result_weight();
        self.store_thread.send(Request::Save(change));
    }

    fn can_deliver(&self) -> bool {
        let fits = |jobs: &Jobs| self.output.room().admits(Load::of_one(jobs.batch.first().size()));
        !self.is_stopping
            && !self.output.capacity().credit.is_spent()
            && self.demand() > 0
            && self.queue.loaded.front().is_some_and(fits)
    }
}

#[deny(clippy::missing_trait_methods)]
impl Stage for Spool {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.handle_store_updates(now)?;
        self.output.advance(now)?;
        self.deliver(now)?;
        self.handle_output_feedback();
        let is_idle = self.output.status().dealt == 0;
        self.read_error.take_if(|_| is_idle).map_or(Ok(()), |error| Err(Halt::Refused(error)))
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.output.watch(watch);
        if self.can_deliver() || !self.due.is_empty() {
            watch.deadline(Instant::now());
        }
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        if self.with_backlog.is_empty() {
            self.admission.last_unblocked = now;
        }
        self.announce_producers(now)?;
        self.output.handle_event(Event::Congested(self.has_too_many_results()))?;
        while !self.has_too_many_results()
            && let Some(grant) = self.outputs.next_grant()
        {
            let job = if let Event::OutputCredit(job, _) = &grant { Some(job) } else { None };
            let name = job.and_then(|job| self.writing.get(job)).cloned().unwrap_or_default();
            self.change(&name).grants.push(grant);
        }
        self.queue.grants.drain(..).try_for_each(|grant| self.output.handle_event(grant))?;
        self.output.transmit(now)?;
        self.handle_output_feedback();
        if self.shelf.selected().is_default() {
            self.save_running(now);
        } else if self.can_deliver() {
            self.due.insert(self.shelf.selected().clone());
        }
        Ok(())
    }

    fn waiting(&self) -> Option<Wait> {
        let effect = match self.has_too_many_results() {
            true => "intake and deliveries pause",
            false => "intake pauses while deliveries go on",
        };
        match self.admission.why_full() {
            _ if self.is_stopping => None,
            Some(why) => Some(WaitKind::QueueFull.because(format!(
                "{why}, so {effect}; failed jobs and results keep \
                 their space until `fanpipe spool retry`, `purge` or `delete`"
            ))),
            None => self.unserved_queue().or_else(|| self.output.waiting()),
        }
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.output.attachments()
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.handle_store_updates(now)?;
        self.queue.loaded = Turns::default();
        self.due.clear();
        let output = self.output.close(now)?;
        self.handle_output_feedback();
        Ok(if self.store_thread.has_caught_up() { output } else { Poll::Pending })
    }

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        if self.output.queues().is_some() {
            return Some(self);
        }
        // With a plain or pubsub output, the jobs of named queues stay on disk.
        self.due.clear();
        None
    }
}

impl Queues for Spool {
    fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>) {
        due.append(&mut self.due);
        self.output.queues().into_iter().for_each(|output| output.take_due(now, due));
    }

    fn select(&mut self, name: &QueueName, now: Instant) -> Result<(), Halt> {
        self.switch_to(name, now)?;
        let is_served = self.output.capacity().workers.is_some_and(|it| !it.ids.is_empty());
        if !name.is_default()
            && std::mem::replace(&mut self.queue.is_served, is_served) != is_served
        {
            self.store_thread.send(Request::Serve(name.clone(), is_served));
        }
        self.deliver(now)?;
        self.handle_output_feedback();
        Ok(())
    }

    fn has_expired(&mut self) -> bool {
        let is_empty =
            !self.queue.has_waiting && self.queue.unstored == 0 && self.queue.loaded.lanes() == 0;
        self.output.queues().is_some_and(|output| output.has_expired()) && is_empty
    }

    fn forget(&mut self, name: &QueueName) {
        self.output.queues().into_iter().for_each(|output| output.forget(name));
        self.shelf.others.remove(name);
        self.with_backlog.remove(name);
        self.store_thread.send(Request::Serve(name.clone(), false));
    }
}

#[deny(clippy::missing_trait_methods)]
impl Sink for Spool {
    fn room(&self) -> Room {
        if self.read_error.is_some() { Room::NONE } else { self.admission.room() }
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.admission.last_unblocked = now;
        self.admission.unstored += jobs.batch.load();
        self.queue.unstored += jobs.len();
        let name = match &jobs.sender {
            Some(Peer::Process { name, .. }) => name,
            _ => NAMELESS,
        }
        .to_owned();
        self.store_thread.send(Request::Store(jobs, name));
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        match event {
            Event::Producer(id, state) => {
                self.queue.announcements.push((id, state));
                return Ok(());
            }
            Event::Complete(run) => {
                self.store_thread.send(Request::Complete(run));
                return Ok(());
            }
            // The jobs that its sender has handed over are this spool's own.
            Event::Kill(_) => return Ok(()),
            Event::Backlog(true) => drop(self.with_backlog.insert(self.shelf.selected().clone())),
            Event::Backlog(false) => drop(self.with_backlog.remove(self.shelf.selected())),
            Event::Shutdown => self.is_stopping = true,
            _ => {}
        }
        self.output.handle_event(event)
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        self.feedback.pop_front()
    }

    fn capacity(&self) -> Capacity {
        let workers = Some(Workers { hands_off: true, ..Workers::only(process_id()) });
        let window = Capacity::window(self.room(), self.admission.unstored);
        Capacity { workers, extensions: window.extensions | Extensions::COMPLETION, ..window }
    }

    fn slots(&self) -> Option<Slots> {
        self.output.slots()
    }

    fn status(&self) -> SinkStatus {
        let Admission { totals, unstored, max_weight, .. } = self.admission;
        let output = self.output.status();
        SinkStatus {
            queued: Load::new(totals.waiting, totals.weight) + unstored,
            mark: Load::new(u64::MAX, max_weight),
            spool: Some(SpoolCounts { waiting: totals.waiting, failed: totals.failed }),
            outstanding: if self.is_stopping { output.dealt } else { totals.waiting },
            ..output
        }
    }
}

fn state_of<'a>(
    name: &QueueName,
    shelf: &'a mut Shelf<QueueState>,
    selected: &'a mut QueueState,
) -> &'a mut QueueState {
    match name == shelf.selected() {
        true => selected,
        false => shelf.others.entry(name.clone()).or_insert_with(|| QueueState::new(None)),
    }
}
