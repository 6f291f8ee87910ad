//! The traits that join the place where jobs come from to the place where they go.
//! [`Pump::turn`](crate::Pump::turn) shows the order of the calls. No method may block.
//!
//! A stage that wraps another must pass on every call, so it denies
//! `clippy::missing_trait_methods`.

use std::collections::BTreeSet;
use std::io;
use std::task::Poll;
use std::time::Instant;

use anyhow::anyhow;
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{
    Capacity, Event, Jobs, Load, Outcome, OutputPiece, QueueName, Room, Span, Transfer,
};
use fanpipe_report::{Slots, SpoolCounts};

/// What sources and sinks have in common.
pub trait Stage {
    /// Reads what has arrived, and acts on its timers.
    fn advance(&mut self, _now: Instant) -> Result<(), Halt> {
        Ok(())
    }

    /// Sends what this turn has made ready: a sink its jobs, and a source outcomes and credit. A
    /// sink that makes room here without giving feedback must `watch` for another turn at once.
    fn transmit(&mut self, _now: Instant) -> Result<(), Halt> {
        Ok(())
    }

    /// Adds the sockets and deadlines for which the loop should wake up.
    fn watch<'a>(&'a self, _watch: &mut Watch<'a>) {}

    /// Closes its connections gracefully. At the end of a run, the loop calls this in place of
    /// `advance` until it returns `Ready`.
    fn close(&mut self, _now: Instant) -> Result<Poll<()>, Halt> {
        Ok(Poll::Ready(()))
    }

    /// Why this stage cannot make progress, if it cannot.
    fn waiting(&self) -> Option<Wait> {
        None
    }

    /// Describes its endpoints for `fanpipe top`.
    fn attachments(&self) -> Vec<Attachment> {
        Vec::new()
    }

    /// Its named queues, if it keeps them apart as a device does.
    fn queues(&mut self) -> Option<&mut dyn Queues> {
        None
    }
}

/// A stage that is a pipeline of its own for each queue. The methods that move jobs, events and
/// credit concern the *selected* queue, which is `default` between turns. Its status covers all.
pub trait Queues {
    /// Adds the named queues that need a turn to `due`.
    fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>);

    /// Selects a queue, which may be new, and does for it what `advance` does for `default`.
    fn select(&mut self, queue: &QueueName, now: Instant) -> Result<(), Halt>;

    /// Whether the selected queue has been unused for long enough to be forgotten.
    fn has_expired(&mut self) -> bool;

    /// Drops a queue that has expired in both stages, and is not selected.
    fn forget(&mut self, queue: &QueueName);
}

/// Where a tool's jobs come from.
pub trait Source: Stage {
    /// Returns the next jobs, but no more than fit in `room`.
    fn take(&mut self, room: Room, now: Instant) -> Result<Option<Jobs>, Halt>;

    /// Called in place of `take` once the tool wants no more jobs, even if it has room.
    fn stop_intake(&mut self) {}

    /// Returns the next thing that has changed upstream.
    fn poll_event(&mut self) -> Option<Event> {
        None
    }

    /// Takes note of one item of the sink's feedback, which is usually the outcome of some jobs.
    fn handle_feedback(&mut self, _feedback: Feedback) {}

    /// Takes note of how much the sink can take on. The next `transmit` tells the senders. It is
    /// called only in a turn in which the tool has taken all the jobs that it can.
    fn set_capacity(&mut self, _capacity: Capacity) {}

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

/// Where a tool's jobs go.
pub trait Sink: Stage {
    /// How much it can accept now.
    fn room(&self) -> Room;

    /// Accepts jobs that fit in its room. They leave no sooner than the next `transmit`, and
    /// `poll_feedback` later returns one outcome for each of them.
    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt>;

    /// Takes note of a change upstream, or in the tool itself.
    fn handle_event(&mut self, _event: Event) -> Result<(), Halt> {
        Ok(())
    }

    /// Returns the next thing that it has to tell the source.
    fn poll_feedback(&mut self) -> Option<Feedback>;

    /// How much a reliable source may ask its senders for.
    fn capacity(&self) -> Capacity {
        Capacity::window(self.room(), self.status().queued)
    }

    /// Describes its running commands for `fanpipe top`. This costs too much to be part of `status`.
    fn slots(&self) -> Option<Slots> {
        None
    }

    fn status(&self) -> SinkStatus;
}

/// A sink with a queue of its own in front of its sockets. This is what a spool needs of its
/// output.
pub trait QueueSink: Sink {
    /// How many more jobs it takes to keep the receivers busy. A caller that puts no more than this
    /// decides the order of the jobs at the last moment.
    fn demand(&self) -> u64;

    /// Starts none of the jobs that it holds of this run whose ticket index is below `before`. They
    /// end as dropped. One that a worker already has ends as usual, except that it is dropped in
    /// place of being sent again.
    fn cancel(&mut self, run: u64, before: u64);

    /// The jobs that have been sent to a receiver which has not reported on them yet.
    fn running(&self) -> Vec<Span> {
        Vec::new()
    }

    /// The next jobs whose history has changed, with the history that they should start from after
    /// a crash. Read these before the outcomes.
    fn poll_progress(&mut self) -> Option<Span> {
        None
    }
}

/// What a sink tells its source.
#[derive(Debug)]
pub enum Feedback {
    /// How some jobs have ended.
    Outcome(Outcome),
    /// A piece of a running job's output. A job's pieces come before its outcome.
    Output(OutputPiece),
    /// A part of a transfer of a job's files. A worker's source sends it, and a run reads it.
    Transfer(Transfer),
    /// From a spool: the final outcome of jobs that it reported as stored earlier.
    Unspooled(Outcome),
    /// A spool has recorded that this run is complete.
    Completed(u64),
    /// A subscriber has asked for this topic.
    Subscribed(Vec<u8>),
    /// A subscriber no longer wants this topic.
    Unsubscribed(Vec<u8>),
}

/// The state of a source.
#[derive(Clone, Debug, Default)]
pub struct SourceStatus {
    /// It is `Some` once no more jobs will come.
    pub end: Option<End>,
    /// Whether another tool owns these jobs, and so takes care of those that fail here or are
    /// unfinished when this tool exits.
    pub hands_back: bool,
    /// Whether this source ends by itself, as a file does. A signal that stops such a source early
    /// gives the exit code 130.
    pub is_finite: bool,
    /// How many messages there will be in all, or an estimate of that.
    pub total: Option<u64>,
    /// The messages that it owns and has not given to the sink yet.
    pub queued: Load,
    pub skipped: Skipped,
}

/// The state of a sink.
#[derive(Clone, Copy, Debug, Default)]
pub struct SinkStatus {
    /// The jobs in its queue.
    pub queued: Load,
    /// The high-water mark, which is the most that the queue may hold.
    pub mark: Load,
    /// How many of the queued jobs have been sent to a receiver that has not reported on them yet.
    pub dealt: u64,
    /// How many commands are running. After a signal, the tool waits for them however long they take.
    pub commands: u64,
    /// How often persistent programs have failed in their end, which no job's outcome shows.
    pub bad_ends: u64,
    /// Whether it starts no more jobs, as after `--max-fails`.
    pub has_stopped: bool,
    /// With a spool: the jobs on disk. `--hwm` and `--hwm-bytes` do not limit those.
    pub spool: Option<SpoolCounts>,
    /// How many jobs the tool should wait for before it exits, although this sink has already
    /// returned their outcomes.
    pub outstanding: u64,
}

impl SinkStatus {
    /// How many undelivered jobs will still be there after the tool has exited.
    pub(crate) fn stored(&self) -> u64 {
        self.spool.map_or(0, |spool| spool.waiting)
    }
}

/// Counts the input that never became a job, and what the source alone knows of the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skipped {
    /// Jobs that were done, but whose output could not be delivered. They count as left.
    pub unread: u64,
    /// Empty lines.
    pub empty: u64,
    /// Messages that were larger than `--max-size`.
    pub oversize: u64,
    /// Jobs that the job log shows as successful in an earlier run.
    pub done_before: u64,
    /// Messages that had already arrived when the tool stopped taking any, and are lost.
    pub abandoned: u64,
    /// Messages of standard senders that found the queue full.
    pub overflow: u64,
    /// Jobs of standard senders that have failed for good.
    pub failed: u64,
    /// Messages of standard senders that were saved in a file at the end.
    pub saved: u64,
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

impl Halt {
    /// What a failed write to stdout means for the tool.
    pub fn from_stdout(error: io::Error) -> Self {
        match fanpipe_os::terminal::means_reader_is_gone(&error) {
            true => Self::ReaderGone,
            false => Self::Failed(anyhow!("cannot write to stdout: {error}")),
        }
    }
}
