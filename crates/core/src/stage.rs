//! The seam between where messages come from and where they go.
//!
//! In each turn of the loop both stages `advance`, jobs pass from `take` to `put`, the sink hears
//! the source's `news`, and the source gets the sink's `feedback` and `offer`.

use std::task::Poll;
use std::time::Instant;

use fanpipe_message::{Jobs, Load, Outcome, Room, Span};
use fanpipe_protocol::{News, Offer};

use crate::net::wiring::{Attachment, Sender};
use crate::process::watch::Watch;
use crate::waiting::Wait;

/// What sources and sinks have in common. No method may block.
pub trait Stage {
    /// Does whatever has become possible since the last call.
    fn advance(&mut self, now: Instant) -> Result<(), Halt>;

    /// Names what should wake the tool on this stage's behalf.
    fn watch<'a>(&'a self, watch: &mut Watch<'a>);

    /// Why this stage cannot get on, if so.
    fn waiting(&self) -> Option<Wait> {
        None
    }

    fn attachments(&self) -> Vec<Attachment> {
        Vec::new()
    }

    /// Takes leave of its peers. Called in place of `advance` until it is ready.
    fn close(&mut self, _now: Instant) -> Result<Poll<()>, Halt> {
        Ok(Poll::Ready(()))
    }
}

/// Where a tool's messages come from.
pub trait Source: Stage {
    /// The next jobs, no more than `room` admits.
    fn take(&mut self, room: Room, now: Instant) -> Result<Option<Jobs>, Halt>;

    /// Who sent the first of the jobs that were just taken.
    fn sender_of(&self, _jobs: &Jobs) -> Option<Sender> {
        None
    }

    /// Called in place of `take` once the tool wants nothing more, whatever room it has.
    fn stop_intake(&mut self) {}

    fn news(&mut self) -> News {
        News::default()
    }

    fn feed_back(&mut self, _feedback: Feedback) {}

    /// Ends a turn in which the tool has taken all it can.
    fn offer(&mut self, _offer: Offer, _now: Instant) -> Result<(), Halt> {
        Ok(())
    }

    /// `Some` once nothing more will come.
    fn ended(&self) -> Option<End> {
        None
    }

    /// Whether its jobs have an owner elsewhere, who sees to those that fail or are left here.
    fn hands_back(&self) -> bool {
        false
    }

    /// Whether this source would come to an end by itself, so that a signal cuts it short.
    fn is_finite(&self) -> bool {
        false
    }

    /// How many messages there will be in all, or an estimate.
    fn total(&self) -> Option<u64> {
        None
    }

    fn skipped(&self) -> Skipped {
        Skipped::default()
    }
}

/// Where a tool's messages go.
pub trait Sink: Stage {
    fn room(&self) -> Room;

    /// Takes jobs that fit its room. Each of them comes back once through `feedback`.
    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt>;

    /// Follows the `put`s of each turn.
    fn hear(&mut self, _news: News, _now: Instant) -> Result<(), Halt> {
        Ok(())
    }

    fn feedback(&mut self) -> Option<Feedback>;

    /// How much a reliable source may ask its senders for.
    fn offer(&self) -> Offer {
        Offer::window(self.room(), self.held().queued)
    }

    fn held(&self) -> Held;

    /// Hands back the jobs that have not started, because time has run out.
    fn return_queued(&mut self) {}
}

/// What a sink tells its source.
#[derive(Debug)]
pub enum Feedback {
    Outcome(Outcome),
    /// For a spool: the history with which these jobs would start again after a crash.
    Progress(Span),
    /// From a spool: what has become of jobs that it answered for earlier.
    Unspooled(Outcome),
    Subscribed(Vec<u8>),
    Unsubscribed(Vec<u8>),
}

/// What a sink has in hand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    pub queued: Load,
    pub mark: Load,
    /// How many of the queued jobs are with a receiver, which has yet to answer.
    pub dealt: u64,
    /// Commands, which a signalled tool waits for however long they take.
    pub commands: u64,
    /// With a spool: the jobs that it has answered for, and has yet to deliver.
    pub spooled: Option<u64>,
}

/// Input that never became a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skipped {
    pub empty: u64,
    pub oversize: u64,
    /// The job log shows these as successful.
    pub done_before: u64,
    /// These had arrived when intake stopped, and are lost.
    pub abandoned: u64,
}

/// Why a source has nothing more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Complete,
    BadInput(String),
    ProducerLost,
}

/// Why a tool stops at once.
#[derive(Debug)]
pub enum Halt {
    /// Nobody reads stdout any more, which is no fault.
    ReaderGone,
    SecondSignal,
    /// The flags ask for what the peers cannot give, or the spool is damaged.
    Refused(anyhow::Error),
    /// Something broke, or a peer never came.
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
