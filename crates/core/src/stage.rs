//! The traits that join the place where jobs come from to the place where they go.
//!
//! The event loop calls them in this order in each turn:
//!
//! 1. Both stages [`advance`](Stage::advance): they read what has arrived and act on their timers.
//! 2. Jobs pass from the source's [`take`](Source::take) to the sink's [`put`](Sink::put).
//! 3. The sink is given the source's [`news`](Source::news), and then
//!    [`transmit`](Stage::transmit)s jobs downstream.
//! 4. The source is given the sink's [`feedback`](Sink::feedback) and [`offer`](Sink::offer), and
//!    then [`transmit`](Stage::transmit)s outcomes and credit upstream.
//! 5. The loop sleeps until something happens that a stage [`watch`](Stage::watch)es.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Capacity, Jobs, Load, News, Outcome, Room, Span};

/// What sources and sinks have in common. No method may block.
pub trait Stage {
    /// Reads what has arrived, and does the work that has become possible since the last call.
    fn advance(&mut self, now: Instant) -> Result<(), Halt>;

    /// Adds the sockets and deadlines for which the loop should wake up.
    fn watch<'a>(&'a self, watch: &mut Watch<'a>);

    /// Sends what this turn has made ready. A sink that has nothing to gain from seeing the whole
    /// turn may send as early as `put`.
    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner_sink_mut().map_or(Ok(()), |inner| inner.transmit(now))
    }

    /// Why this stage cannot make progress, if it cannot.
    fn waiting(&self) -> Option<Wait> {
        self.inner_sink()?.waiting()
    }

    /// Describes its endpoints for `fanpipe top`.
    fn attachments(&self) -> Vec<Attachment> {
        self.inner_sink().map_or_else(Vec::new, |inner| inner.attachments())
    }

    /// Closes its connections gracefully. At the end of a run, the loop calls this in place of
    /// `advance` until it returns `Ready`.
    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.inner_sink_mut().map_or(Ok(Poll::Ready(())), |inner| inner.close(now))
    }

    /// The sink that this one wraps, if any. The optional methods of `Stage` and [`Sink`] pass
    /// their calls on to it, so a wrapper writes only those that it changes. The exception is
    /// [`Sink::offer`], which follows the wrapper's own room.
    fn inner_sink(&self) -> Option<&dyn Sink> {
        None
    }

    /// The same sink as [`inner_sink`](Self::inner_sink). A wrapper must implement both.
    fn inner_sink_mut(&mut self) -> Option<&mut dyn Sink> {
        None
    }
}

/// Where a tool's jobs come from.
pub trait Source: Stage {
    /// Returns the next jobs, but no more than fit in `room`.
    fn take(&mut self, room: Room, now: Instant) -> Result<Option<Jobs>, Halt>;

    /// Called in place of `take` once the tool wants no more jobs, even if it has room.
    fn stop_intake(&mut self) {}

    /// Returns what has changed upstream since the last call.
    fn news(&mut self) -> News {
        News::default()
    }

    /// How long it takes from asking for a job until it arrives.
    fn round_trip(&self) -> Duration {
        Duration::ZERO
    }

    /// Takes note of one item of the sink's feedback, which is usually the outcome of some jobs.
    fn feed_back(&mut self, _feedback: Feedback) {}

    /// Takes note of how much the sink can accept. The next `transmit` tells the senders. It is
    /// called only in a turn in which the tool has taken all the jobs that it can.
    fn offer(&mut self, _offer: Capacity, _now: Instant) -> Result<(), Halt> {
        Ok(())
    }

    /// Returns `Some` once no more jobs will come.
    fn ended(&self) -> Option<End> {
        None
    }

    /// Whether another tool owns these jobs, and so takes care of those that fail here or are
    /// unfinished when this tool exits.
    fn hands_back(&self) -> bool {
        false
    }

    /// Whether this source ends by itself, as a file does. A signal that stops such a source early
    /// gives the exit code 130.
    fn is_finite(&self) -> bool {
        false
    }

    /// How many messages there will be in all, or an estimate of that.
    fn total(&self) -> Option<u64> {
        None
    }

    /// Counts the input that has not become a job.
    fn skipped(&self) -> Skipped {
        Skipped::default()
    }
}

/// Where a tool's jobs go.
pub trait Sink: Stage {
    /// How much it can accept now.
    fn room(&self) -> Room;

    /// Accepts jobs that fit in its room. `feedback` later returns one outcome for each of them.
    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt>;

    /// Takes note of what has changed upstream. It is called after the `put`s of each turn, and
    /// before `transmit`.
    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        self.inner_sink_mut().map_or(Ok(()), |inner| inner.hear(news, now))
    }

    /// Takes note of the source's [`round_trip`](Source::round_trip), in each turn.
    fn set_round_trip(&mut self, round_trip: Duration) {
        if let Some(inner) = self.inner_sink_mut() {
            inner.set_round_trip(round_trip);
        }
    }

    /// Returns the next thing that it has to tell the source.
    fn feedback(&mut self) -> Option<Feedback>;

    /// How much a reliable source may ask its senders for.
    fn offer(&self) -> Capacity {
        Capacity::window(self.room(), self.held().queued)
    }

    /// How much it holds now.
    fn held(&self) -> Held;

    /// How many jobs the tool should wait for before it exits, although this sink has already
    /// returned their outcomes.
    fn outstanding(&self) -> u64 {
        self.inner_sink().map_or_else(|| self.held().stored(), |inner| inner.outstanding())
    }

    /// Called once, when a signal has told the tool to stop. The turns go on until the jobs are
    /// finished or `--linger` has run out.
    fn begin_shutdown(&mut self) {
        if let Some(inner) = self.inner_sink_mut() {
            inner.begin_shutdown();
        }
    }

    /// Tells a sink that owns its jobs to start no more of them, not even retries. It hands back
    /// those that wait, and the tool ends when the running ones have their outcomes.
    fn stop_dealing(&mut self) {
        if let Some(inner) = self.inner_sink_mut() {
            inner.stop_dealing();
        }
    }

    /// Whether `stop_dealing` has been called, by a wrapper or by the sink itself.
    fn has_stopped_dealing(&self) -> bool {
        self.inner_sink().is_some_and(|inner| inner.has_stopped_dealing())
    }

    /// Starts none of the jobs that it holds of this run whose ticket index is below `before`. They
    /// end as dropped. One that a worker already has ends as usual, except that it is dropped in
    /// place of being sent again.
    fn cancel(&mut self, run: u64, before: u64) {
        if let Some(inner) = self.inner_sink_mut() {
            inner.cancel(run, before);
        }
    }

    /// The jobs that have been sent to a receiver which has not reported on them yet.
    fn running(&self) -> Vec<Span> {
        self.inner_sink().map_or_else(Vec::new, |inner| inner.running())
    }

    /// How many more jobs it takes to keep the receivers busy. A caller that puts no more than this
    /// decides the order of the jobs at the last moment.
    fn demand(&self) -> u64 {
        self.inner_sink().map_or(u64::MAX, |inner| inner.demand())
    }

    /// With a spool: how many failed jobs it keeps.
    fn failed_in_storage(&self) -> Option<u64> {
        self.inner_sink()?.failed_in_storage()
    }

    /// Hands back the jobs that have not started, because `--linger` has run out.
    fn return_queued(&mut self) {
        if let Some(inner) = self.inner_sink_mut() {
            inner.return_queued();
        }
    }
}

/// What a sink tells its source.
#[derive(Debug)]
pub enum Feedback {
    /// How some jobs have ended.
    Outcome(Outcome),
    /// For a spool: the history with which these jobs should start again after a crash.
    Progress(Span),
    /// From a spool: the final outcome of jobs that it reported as stored earlier.
    Unspooled(Outcome),
    /// A subscriber has asked for this topic.
    Subscribed(Vec<u8>),
    /// A subscriber no longer wants this topic.
    Unsubscribed(Vec<u8>),
}

/// How much a sink holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    /// The jobs in its queue.
    pub queued: Load,
    /// The high-water mark, which is the most that the queue may hold.
    pub mark: Load,
    /// How many of the queued jobs have been sent to a receiver that has not reported on them yet.
    pub dealt: u64,
    /// How many commands are running. After a signal, the tool waits for them however long they take.
    pub commands: u64,
    /// With a spool: how many jobs it has reported as stored, and has not delivered yet.
    pub spooled: Option<u64>,
}

impl Held {
    /// How many undelivered jobs will still be there after the tool has exited.
    pub(crate) fn stored(&self) -> u64 {
        self.spooled.unwrap_or(0)
    }

    /// Whether the queue is the kind that `--hwm` and `--hwm-bytes` limit. A sink with any other
    /// kind explains its own limits.
    pub(crate) fn is_limited_by_hwm(&self) -> bool {
        self.spooled.is_none()
    }
}

/// Counts the input that never became a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skipped {
    /// Empty lines.
    pub empty: u64,
    /// Messages that were larger than `--max-size`.
    pub oversize: u64,
    /// Jobs that the job log shows as successful in an earlier run.
    pub done_before: u64,
    /// Messages that had already arrived when the tool stopped taking any, and are lost.
    pub abandoned: u64,
}

/// Why a source has no more jobs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// All input has been read, or all producers have finished.
    Complete,
    /// The input could not be read, for this reason.
    BadInput(String),
    /// A producer went away before its work was done.
    ProducerLost,
}

/// Why a tool stops at once.
#[derive(Debug)]
pub enum Halt {
    /// Nobody reads stdout any more. This is not an error.
    ReaderGone,
    /// A second signal arrived while the tool was stopping.
    SecondSignal,
    /// The flags ask for something that the peers cannot give, or the spool is damaged.
    Refused(anyhow::Error),
    /// Something broke, or a peer never came.
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
