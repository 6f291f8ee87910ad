//! The sink that acknowledges jobs once they are on disk, and delivers them from there to the
//! device's real sink.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Crew, Feedback, Halt, Held, News, Offer, Sink, Stage};
use fanpipe_core::{Wait, WaitKind, Watch, process_id};
use fanpipe_message::{Jobs, Load, Outcome, Queue, Room, Verdict};

use crate::producer_end::DeferredProducerEnd;
use crate::rows::Totals;
use crate::store::Store;
use crate::store_thread::{Change, Request, StoreThread};

/// The most that may wait in memory for a commit.
const MAX_UNSTORED: Load = Load::new(u64::MAX, 8 << 20);

/// If senders have had jobs waiting for this long and none was taken in, the next job is assumed to
/// be too large for what is left of `--spool-max`.
const STUCK_AFTER: Duration = Duration::from_millis(500);

/// A queue on disk in front of another sink, the `output`.
pub struct Spool {
    store_thread: StoreThread,
    output: Box<dyn Sink>,
    max_weight: u64,
    /// The high-water mark for `unstored`.
    mark: Load,
    /// The jobs that have been taken in but are not on disk yet.
    unstored: Load,
    /// The jobs that have been read from disk but not yet given to the output.
    loaded: Queue,
    totals: Totals,
    write_error: Option<String>,
    /// The last time that a job was taken in, or that no sender had one waiting.
    last_unblocked: Instant,
    producer_end: DeferredProducerEnd,
    feedback: VecDeque<Feedback>,
    /// The waiting jobs are safe on disk, so after a signal it finishes only those that were sent.
    is_stopping: bool,
}

impl Spool {
    /// Starts the store thread. `mark` limits the jobs that wait in memory to be stored.
    pub fn start(store: Store, output: Box<dyn Sink>, mark: Load) -> anyhow::Result<Self> {
        let totals @ Totals { waiting, failed, .. } = store.totals()?;
        let folder = store.database.folder.display();
        log::info!("the spool {folder} has {waiting} jobs waiting and {failed} failed");
        Ok(Self {
            max_weight: store.max_weight,
            store_thread: StoreThread::start(store)?,
            output,
            mark: mark.min(MAX_UNSTORED),
            unstored: Load::ZERO,
            loaded: Queue::default(),
            totals,
            write_error: None,
            last_unblocked: Instant::now(),
            producer_end: DeferredProducerEnd::new(totals.producer),
            feedback: VecDeque::new(),
            is_stopping: false,
        })
    }

    fn handle_store_updates(&mut self) -> Result<(), Halt> {
        while let Some(update) = self.store_thread.next_update().map_err(Halt::Refused)? {
            for jobs in update.stored {
                self.unstored -= jobs.batch.load();
                self.feedback.push_back(Feedback::Outcome(jobs.ended(Verdict::Stored)));
            }
            update.loaded.into_iter().for_each(|jobs| self.loaded.push(jobs));
            (self.totals, self.write_error) = (update.totals, update.write_error);
        }
        Ok(())
    }

    fn handle_output_feedback(&mut self) {
        while let Some(feedback) = self.output.feedback() {
            match feedback {
                Feedback::Progress(span) => self.save(Change::Progress(span)),
                Feedback::Outcome(outcome) => self.save_outcome(outcome),
                other => self.feedback.push_back(other),
            }
        }
    }

    /// Records that jobs were delivered or have failed. With any other verdict they stay waiting on
    /// disk.
    fn save_outcome(&mut self, outcome: Outcome) {
        let failure = match &outcome.verdict {
            Verdict::Failed(reason) => Some(reason.clone()),
            verdict if verdict.is_success() => None,
            _ => return,
        };
        self.save(Change::Settled(outcome.jobs.span().after_run(), failure));
        self.feedback.push_back(Feedback::Unspooled(outcome));
    }

    fn save(&mut self, change: Change) {
        self.store_thread.send(Request::Save(change));
    }

    fn can_deliver(&self) -> bool {
        let fits = |jobs: &Jobs| self.output.room().admits(Load::of_one(jobs.batch.first().size()));
        !self.is_stopping
            && !self.output.offer().credit.is_spent()
            && self.loaded.front().is_some_and(fits)
    }

    /// Everything that counts towards `--spool-max`: waiting, failed and not yet stored jobs.
    fn contents(&self) -> Load {
        Load::new(self.totals.waiting + self.totals.failed, self.totals.weight) + self.unstored
    }

    fn room_on_disk(&self) -> Room {
        Room::under(Load::new(u64::MAX, self.max_weight), self.contents())
    }

    fn why_full(&self) -> Option<String> {
        if let Some(write_error) = &self.write_error {
            return Some(format!("the spool cannot be written ({write_error})"));
        }
        let Load { messages, bytes } = self.contents();
        let usual = Load::of_one(bytes.checked_div(messages)?);
        let is_stuck = self.max_weight < u64::MAX && self.last_unblocked.elapsed() > STUCK_AFTER;
        let is_full =
            !self.room_on_disk().admits(usual) || (is_stuck && self.unstored == Load::ZERO);
        is_full.then(|| "the spool is at --spool-max".into())
    }
}

impl Stage for Spool {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.handle_store_updates()?;
        self.output.advance(now)?;
        let before = self.loaded.load();
        while self.can_deliver()
            && let Some(jobs) = self.loaded.take(self.output.room())
        {
            self.output.put(jobs, now)?;
        }
        self.handle_output_feedback();
        if let moved @ 1.. = (before - self.loaded.load()).bytes {
            self.store_thread.send(Request::Refill(moved));
        }
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.output.watch(watch);
        if self.can_deliver() {
            watch.deadline(Instant::now());
        }
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.output.transmit(now)?;
        self.handle_output_feedback();
        Ok(())
    }

    fn waiting(&self) -> Option<Wait> {
        match self.why_full() {
            _ if self.is_stopping => None,
            Some(why) => Some(
                WaitKind::QueueFull
                    .because(format!("{why}, so intake pauses while deliveries go on; failed jobs keep their space until \
                 `fanpipe spool retry DIR` or `fanpipe spool purge DIR`")),
            ),
            None => self.output.waiting(),
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.handle_store_updates()?;
        self.loaded = Queue::default();
        let output = self.output.close(now)?;
        Ok(if self.store_thread.has_caught_up() { output } else { Poll::Pending })
    }

    fn inner_sink(&self) -> Option<&dyn Sink> {
        Some(&*self.output)
    }

    fn inner_sink_mut(&mut self) -> Option<&mut dyn Sink> {
        Some(&mut *self.output)
    }
}

impl Sink for Spool {
    fn room(&self) -> Room {
        match self.write_error {
            Some(_) => Room::NONE,
            None => Room::under(self.mark, self.unstored).min(self.room_on_disk()),
        }
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.last_unblocked = now;
        self.unstored += jobs.batch.load();
        self.store_thread.send(Request::Store(jobs));
        Ok(())
    }

    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        if !news.backlog {
            self.last_unblocked = now;
        }
        let before = self.producer_end.to_remember();
        let has_backlog = self.totals.waiting + self.unstored.messages > 0;
        let producers = self.producer_end.announce(news.producers, has_backlog, now);
        if self.producer_end.to_remember() != before {
            self.save(Change::Producer(self.producer_end.to_remember()));
        }
        self.output.hear(News { producers, ..news }, now)
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.feedback.pop_front()
    }

    fn offer(&self) -> Offer {
        let crew = Some(Crew { workers: vec![process_id()], hands_off: true });
        Offer { crew, ..Offer::window(self.room(), self.unstored) }
    }

    fn outstanding(&self) -> u64 {
        if self.is_stopping { self.output.held().dealt } else { self.totals.waiting }
    }

    fn failed_in_storage(&self) -> Option<u64> {
        Some(self.totals.failed)
    }

    fn begin_shutdown(&mut self) {
        self.is_stopping = true;
        self.output.begin_shutdown();
    }

    fn held(&self) -> Held {
        Held {
            queued: Load::new(self.totals.waiting, self.totals.weight) + self.unstored,
            mark: Load::new(u64::MAX, self.max_weight),
            spooled: Some(self.totals.waiting),
            ..self.output.held()
        }
    }
}
