//! What the producer does with the jobs' output and outcomes. A thread of its own does the work, so
//! that a blocked stdout does not stop the heartbeats.

mod collector;
mod files;
mod order;
mod output;
mod paths;
mod streams;
mod tag;

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use fanpipe_core::joblog::JobLog;
use fanpipe_core::{Feedback, Halt};
use fanpipe_os::{signals, wake};
use fanpipe_protocol::Event;

use self::collector::{Collector, Item, Progress};
use self::output::Entry;
pub use self::paths::{NOWHERE, OutputPaths};
use crate::config::ResultConfig;

/// After a second signal, the output of the unfinished jobs gets this long to be printed.
const LAST_PRINT: Duration = Duration::from_secs(1);

/// The main thread's handle on that thread.
pub struct ResultWriter {
    /// What goes to the thread together at the end of the turn.
    unsent: Vec<Item>,
    /// The weight of all entries that have not been written yet.
    held: u64,
    /// While `held` is above this, no new job starts.
    mark: u64,
    /// Credit for more output. The thread grants none while it is blocked, so the commands wait.
    grants: VecDeque<Event>,
    is_ordering: bool,
    /// How many jobs are done and have yet to be written, and how many found no reader.
    unwritten: u64,
    unread: u64,
    state: State,
    to_thread: Sender<Vec<Item>>,
    from_thread: Receiver<Progress>,
}

#[derive(PartialEq)]
enum State {
    Writing,
    /// Nobody wants the rest of the output.
    ReaderGone,
    /// The rest of the output is lost.
    Failed,
}

impl ResultWriter {
    pub fn start(config: &ResultConfig, joblog: Option<JobLog>, mark: u64) -> anyhow::Result<Self> {
        let mut collector = Collector::new(config, joblog)?;
        // The mark bounds the entries in both channels, and credit bounds the pieces.
        let (to_thread, groups) = mpsc::channel();
        let (report, from_thread) = mpsc::channel();
        fanpipe_os::start_thread("results", move || {
            while !collector.is_over()
                && let Ok(items) = groups.recv()
            {
                let _ = report.send(collector.handle(items));
                wake();
            }
        })?;
        Ok(Self {
            unsent: Vec::new(),
            held: 0,
            mark,
            grants: VecDeque::new(),
            is_ordering: true,
            unwritten: 0,
            unread: 0,
            state: State::Writing,
            to_thread,
            from_thread,
        })
    }

    pub fn push(&mut self, feedback: Feedback) {
        match feedback {
            Feedback::Output(piece) => self.unsent.push(Item::Piece(piece)),
            Feedback::Outcome(outcome) => {
                let entry = Entry::new(outcome);
                self.held += entry.weight;
                self.unwritten += entry.done();
                self.unsent.push(Item::Ended(entry));
            }
            _ => {}
        }
    }

    pub fn transmit(&mut self) {
        if !self.unsent.is_empty() {
            let _ = self.to_thread.send(std::mem::take(&mut self.unsent));
        }
    }

    /// Releases the entries that wait for earlier jobs, because those jobs will never finish.
    pub fn stop_ordering(&mut self) {
        if std::mem::take(&mut self.is_ordering) {
            self.unsent.push(Item::StopOrdering);
        }
    }

    /// After an error it writes nothing more.
    pub fn advance(&mut self) -> Result<(), Halt> {
        for Progress { weight, done, unread, grants, error } in self.from_thread.try_iter() {
            self.held -= weight;
            self.unwritten -= done;
            self.unread += unread;
            self.grants.extend(grants);
            if let Some(error) = error {
                let is_gone = matches!(error, Halt::ReaderGone);
                self.state = if is_gone { State::ReaderGone } else { State::Failed };
                return Err(error);
            }
        }
        Ok(())
    }

    /// How many jobs were done, although their output will reach nobody.
    pub fn undelivered(&self) -> u64 {
        self.unread + if self.state == State::Failed { self.unwritten } else { 0 }
    }

    pub fn next_grant(&mut self) -> Option<Event> {
        self.grants.pop_front()
    }

    pub fn is_full(&self) -> bool {
        self.held > self.mark
    }

    pub fn is_written(&self) -> bool {
        self.held == 0 || self.state != State::Writing
    }
}

/// A second signal ends the tool without a close. What the jobs have printed is shown all the same.
impl Drop for ResultWriter {
    fn drop(&mut self) {
        if signals::received() < 2 {
            return;
        }
        self.unsent.push(Item::Abandon);
        self.transmit();
        let deadline = Instant::now() + LAST_PRINT;
        loop {
            match self.from_thread.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    return log::warn!("the output is cut short, as this tool must stop at once");
                }
            }
        }
    }
}
