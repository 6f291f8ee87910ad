//! The sink that answers for jobs once they are on disk, and feeds the real sink from there.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Attachment, Crew, Feedback, Halt, Held, News, Offer, Sink, Stage};
use fanpipe_core::{Wait, WaitKind, Watch, process_id, signals};
use fanpipe_message::{Jobs, Load, Outcome, Queue, Room, Verdict};

use crate::clerk::{Change, Clerk, Request};
use crate::last_word::LastWord;
use crate::rows::Totals;
use crate::store::Store;

/// The most that waits for a commit.
const LARGEST_GROUP: Load = Load::new(u64::MAX, 8 << 20);

/// Senders that have had jobs for this long, with none taken, have one that does not fit.
const STUCK_AFTER: Duration = Duration::from_millis(500);

pub struct Spool {
    clerk: Clerk,
    output: Box<dyn Sink>,
    max_weight: u64,
    mark: Load,
    /// Taken in, but not yet on disk.
    unstored: Load,
    /// Read from disk, but not yet given to the output.
    loaded: Queue,
    totals: Totals,
    trouble: Option<String>,
    /// When a job was last taken in, or no sender had one.
    last_unhindered: Instant,
    last_word: LastWord,
    feedback: VecDeque<Feedback>,
}

impl Spool {
    pub fn start(store: Store, output: Box<dyn Sink>, mark: Load) -> anyhow::Result<Self> {
        let totals @ Totals { waiting, failed, .. } = store.totals()?;
        let folder = store.database.folder.display();
        log::info!("the spool {folder} has {waiting} jobs waiting and {failed} failed");
        Ok(Self {
            max_weight: store.max_weight,
            clerk: Clerk::start(store)?,
            output,
            mark: mark.min(LARGEST_GROUP),
            unstored: Load::ZERO,
            loaded: Queue::default(),
            totals,
            trouble: None,
            last_unhindered: Instant::now(),
            last_word: LastWord::new(totals.producer),
            feedback: VecDeque::new(),
        })
    }

    fn hear_clerk(&mut self) -> Result<(), Halt> {
        while let Some(round) = self.clerk.next_round().map_err(Halt::Refused)? {
            for jobs in round.stored {
                self.unstored -= jobs.batch.load();
                self.feedback.push_back(Feedback::Outcome(jobs.ended(Verdict::Stored)));
            }
            round.loaded.into_iter().for_each(|jobs| self.loaded.push(jobs));
            (self.totals, self.trouble) = (round.totals, round.trouble);
        }
        Ok(())
    }

    fn hear_output(&mut self) {
        while let Some(feedback) = self.output.feedback() {
            match feedback {
                Feedback::Progress(span) => self.save(Change::Progress(span)),
                Feedback::Outcome(outcome) => self.strike_off(outcome),
                other => self.feedback.push_back(other),
            }
        }
    }

    fn strike_off(&mut self, outcome: Outcome) {
        let failure = match &outcome.verdict {
            Verdict::Failed(reason) => Some(reason.clone()),
            verdict if verdict.is_success() => None,
            _ => return,
        };
        self.save(Change::Settled(outcome.jobs.span().after_run(), failure));
        self.feedback.push_back(Feedback::Unspooled(outcome));
    }

    fn save(&mut self, change: Change) {
        self.clerk.ask(Request::Save(change));
    }

    fn can_feed(&self) -> bool {
        let fits = |jobs: &Jobs| self.output.room().admits(Load::of_one(jobs.batch.first().size()));
        !is_stopping()
            && !self.output.offer().credit.is_spent()
            && self.loaded.front().is_some_and(fits)
    }

    /// All that `--spool-max` counts.
    fn contents(&self) -> Load {
        Load::new(self.totals.waiting + self.totals.failed, self.totals.weight) + self.unstored
    }

    fn room_on_disk(&self) -> Room {
        Room::under(Load::new(u64::MAX, self.max_weight), self.contents())
    }

    fn why_full(&self) -> Option<String> {
        if let Some(trouble) = &self.trouble {
            return Some(format!("the spool cannot be written ({trouble})"));
        }
        let Load { messages, bytes } = self.contents();
        let usual = Load::of_one(bytes.checked_div(messages)?);
        let is_stuck = self.max_weight < u64::MAX && self.last_unhindered.elapsed() > STUCK_AFTER;
        let is_full =
            !self.room_on_disk().admits(usual) || (is_stuck && self.unstored == Load::ZERO);
        is_full.then(|| "the spool is at --spool-max".into())
    }
}

/// What waits is safe on disk, so a signalled device only sees to the jobs that it has dealt.
fn is_stopping() -> bool {
    signals::received() > 0
}

impl Stage for Spool {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.hear_clerk()?;
        self.output.advance(now)?;
        let before = self.loaded.load();
        while self.can_feed()
            && let Some(jobs) = self.loaded.take(self.output.room())
        {
            self.output.put(jobs, now)?;
        }
        self.hear_output();
        if let moved @ 1.. = (before - self.loaded.load()).bytes {
            self.clerk.ask(Request::Refill(moved));
        }
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.output.watch(watch);
        if self.can_feed() {
            watch.deadline(Instant::now());
        }
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.output.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        match self.why_full() {
            _ if is_stopping() => None,
            Some(why) => Some(
                WaitKind::QueueFull
                    .because(format!("{why}, so intake pauses while deliveries go on; failed jobs keep their space until \
                 `fanpipe spool retry DIR` or `fanpipe spool purge DIR`")),
            ),
            None => self.output.waiting(),
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.hear_clerk()?;
        self.loaded = Queue::default();
        let output = self.output.close(now)?;
        Ok(if self.clerk.has_caught_up() { output } else { Poll::Pending })
    }
}

impl Sink for Spool {
    fn room(&self) -> Room {
        match self.trouble {
            Some(_) => Room::NONE,
            None => Room::under(self.mark, self.unstored).min(self.room_on_disk()),
        }
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.last_unhindered = now;
        self.unstored += jobs.batch.load();
        self.clerk.ask(Request::Store(jobs));
        Ok(())
    }

    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        if !news.backlog {
            self.last_unhindered = now;
        }
        let before = self.last_word.to_remember();
        let has_backlog = self.totals.waiting + self.unstored.messages > 0;
        let producers = self.last_word.reword(news.producers, has_backlog, now);
        if self.last_word.to_remember() != before {
            self.save(Change::Producer(self.last_word.to_remember()));
        }
        self.output.hear(News { producers, congested: is_stopping(), ..news }, now)?;
        self.hear_output();
        Ok(())
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.feedback.pop_front()
    }

    fn offer(&self) -> Offer {
        let crew = Some(Crew { workers: vec![process_id()], hands_off: true });
        Offer { crew, ..Offer::window(self.room(), self.unstored) }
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
