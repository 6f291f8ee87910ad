//! Puts the outcomes in order, and passes them to the thread that writes them.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use fanpipe_core::Halt;
use fanpipe_os::wake;
use fanpipe_protocol::Outcome;

use crate::output::{Entry, Output};

/// Orders the outcomes for `-k`, and writes them on a thread of its own, so that a blocked stdout
/// does not stop the heartbeats.
pub struct ResultWriter {
    keep_order: bool,
    /// Entries that wait for earlier ones, by their place in the input.
    out_of_order: BTreeMap<u64, Entry>,
    next_index: u64,
    /// Entries that are in order, and go to the thread together at the end of the turn.
    ready: Vec<Entry>,
    /// The weight of all entries that have not been written yet.
    held: u64,
    /// While `held` is above this, no new job starts.
    mark: u64,
    to_write: Sender<Vec<Entry>>,
    /// For each group, its weight and the number of its jobs whose output had no reader.
    written: Receiver<Result<(u64, u64), Halt>>,
}

impl ResultWriter {
    pub fn start(keep_order: bool, mut output: Output, mark: u64) -> io::Result<Self> {
        // Both channels are bounded, because no new job starts while `held` is above the mark.
        let (to_write, groups) = mpsc::channel::<Vec<Entry>>();
        let (report, written) = mpsc::channel();
        fanpipe_os::start_thread("results", move || {
            for entries in groups {
                let weight = entries.iter().map(Entry::weight).sum();
                let _ = report.send(output.write(&entries).map(|unread| (weight, unread)));
                wake();
            }
        })?;
        let (out_of_order, ready) = Default::default();
        Ok(Self {
            keep_order,
            out_of_order,
            next_index: 0,
            ready,
            held: 0,
            mark,
            to_write,
            written,
        })
    }

    pub fn push(&mut self, outcome: Outcome) {
        let entry = Entry::new(outcome);
        self.held += entry.weight();
        if self.is_due(entry.index()) {
            self.make_ready(entry);
            self.release();
        } else {
            self.out_of_order.insert(entry.index(), entry);
        }
    }

    /// Passes the entries that are in order to the thread.
    pub fn transmit(&mut self) {
        if !self.ready.is_empty() {
            let _ = self.to_write.send(std::mem::take(&mut self.ready));
        }
    }

    /// Releases the entries that wait for earlier jobs, because those jobs will never finish.
    pub fn stop_ordering(&mut self) {
        self.keep_order = false;
        self.release();
    }

    /// Returns how many more jobs were done, but found no reader for their output.
    pub fn advance(&mut self) -> Result<u64, Halt> {
        let mut all_unread = 0;
        for written in self.written.try_iter() {
            let (weight, unread) = written?;
            self.held -= weight;
            all_unread += unread;
        }
        Ok(all_unread)
    }

    pub fn is_full(&self) -> bool {
        self.held > self.mark
    }

    pub fn is_written(&self) -> bool {
        self.held == 0
    }

    fn is_due(&self, index: u64) -> bool {
        !self.keep_order || index == self.next_index
    }

    fn make_ready(&mut self, entry: Entry) {
        self.next_index += entry.outcome.jobs.len();
        self.ready.push(entry);
    }

    fn release(&mut self) {
        while self.out_of_order.first_key_value().is_some_and(|(&index, _)| self.is_due(index))
            && let Some((_, first)) = self.out_of_order.pop_first()
        {
            self.make_ready(first);
        }
    }
}
