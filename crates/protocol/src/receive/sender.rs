//! What a receiver knows of one sender, and has yet to tell it.

use std::collections::BTreeSet;
use std::time::Instant;

use super::round_trip::Probe;
use crate::{
    Extensions, Hello, LARGEST_PIECE, Load, Outcome, Packet, Peer, Place, Range, Report, Verdict,
    Workers,
};

/// A report ends once it is this long, so that many results never make one oversize frame.
const REPORT_SIZE: u64 = 256 * 1024;

/// The fields of a fixed size in one outcome take less than this.
const RANGE_SIZE: u64 = 64;

pub(super) struct Sender {
    pub peer: Hello,
    pub place: Place,
    /// What its jobs say of their sender.
    pub label: Peer,
    /// Whether the sender has jobs that wait for credit.
    pub has_backlog: bool,
    /// Whether its latest jobs needed an outcome, so that a standard receiver's credit is no use to it.
    pub needs_outcomes: bool,
    /// Whether its latest job was a block, so that it can use only the credit for those.
    pub sends_blocks: bool,
    /// The credit that it has left.
    pub granted: Load,
    /// Whether one of its jobs was returned for lack of room, or of a worker that takes it. It gets
    /// no credit until the room changes, or it would send the same job again at once.
    pub refused: bool,
    /// The workers that it was last told of.
    pub told_workers: Option<Workers>,
    /// The same for the extensions. The greeting has named them all.
    pub told_extensions: Extensions,
    /// Whether it has ever asked a spool to record that a run is complete.
    pub awaits_completion: bool,
    pub probe: Probe,
    /// The numbers of its jobs that have sent pieces of output, and have no outcome yet.
    pub with_pieces: BTreeSet<u64>,
    seen: u64,
    unreported: Vec<Range>,
}

impl Sender {
    pub fn new(peer: Hello, place: Place) -> Self {
        Self {
            label: Peer::Process { id: peer.id, name: peer.name.as_str().into() },
            peer,
            place,
            has_backlog: false,
            needs_outcomes: false,
            sends_blocks: false,
            granted: Load::ZERO,
            refused: false,
            told_workers: None,
            told_extensions: Extensions::all(),
            awaits_completion: false,
            probe: Probe::default(),
            with_pieces: BTreeSet::new(),
            seen: 0,
            unreported: Vec::new(),
        }
    }

    /// Returns the number of the first of these jobs.
    pub fn count_arrival(&mut self, load: Load) -> u64 {
        self.granted -= load;
        if self.granted.is_spent() {
            self.granted = Load::ZERO;
        }
        self.seen += load.messages;
        self.seen - load.messages
    }

    /// Whether this returns a block that no worker takes, to a sender that cannot be told so.
    pub fn would_repeat_in_vain(&self, Outcome { jobs, verdict, .. }: &Outcome) -> bool {
        !self.peer.is_extensible
            && !self.told_extensions.contains(Extensions::BLOCKS)
            && *verdict == Verdict::Returned
            && jobs.batch.starts_with_block()
    }

    /// Keeps an outcome for the next report.
    pub fn add_outcome(&mut self, Outcome { jobs, mut verdict, mut detail }: Outcome) {
        let (first, count) = (jobs.ticket.index, jobs.len());
        self.with_pieces.remove(&first);
        // What is left of each stream is no larger than a piece, however low the limit is.
        let has_pieces = jobs.extensions.contains(Extensions::OUTPUT_PIECES);
        let rest = if has_pieces { 2 * LARGEST_PIECE } else { 0 };
        if detail.output_size() > self.peer.max_size.max(rest) {
            verdict = Verdict::Failed(format!(
                "its {} bytes of output are over the --max-size of {}",
                detail.output_size(),
                self.peer.name
            ));
            detail.discard_output();
        }
        self.has_backlog |= verdict == Verdict::Returned;
        // An outcome with output covers one job, so a batch's output travels with its first.
        if count > 1 && detail.output_size() > 0 {
            self.add_range(Range {
                first,
                count: 1,
                verdict: verdict.clone(),
                detail: detail.clone(),
            });
            detail.discard_output();
            self.add_range(Range { first: first + 1, count: count - 1, verdict, detail });
        } else {
            self.add_range(Range { first, count, verdict, detail });
        }
    }

    fn add_range(&mut self, Range { first, count, verdict, detail }: Range) {
        match self.unreported.last_mut() {
            Some(last)
                if last.first + last.count == first
                    && (&last.verdict, &last.detail) == (&verdict, &detail)
                    && detail.output_size() == 0 =>
            {
                last.count += count;
            }
            _ => self.unreported.push(Range { first, count, verdict, detail }),
        }
    }

    pub fn set_backlog(&mut self, has_backlog: bool) {
        self.has_backlog = has_backlog;
        if !has_backlog {
            self.probe.cancel();
        }
    }

    /// How many jobs it may have sent in all.
    fn allowed(&self) -> u64 {
        self.seen.saturating_add(self.granted.messages)
    }

    pub fn has_outcomes(&self) -> bool {
        !self.unreported.is_empty()
    }

    /// Grants `credit` in place of what was left, along with all outcomes so far.
    pub fn report(&mut self, credit: Load, now: Instant, mut send: impl FnMut(Packet)) {
        let allowed_before = self.allowed();
        self.granted = if credit.is_spent() { Load::ZERO } else { credit };
        if self.has_backlog {
            self.probe.record_grant(allowed_before, self.allowed(), now);
        }
        let mut ranges = self.unreported.drain(..).peekable();
        loop {
            let (mut outcomes, mut size) = (Vec::new(), 0);
            // The rest of a batch stays with the output that its first job carries. If only that one
            // were reported, the others would run again and repeat their part of it.
            let mut had_output = false;
            while let Some(range) = ranges.next_if(|next| {
                size < REPORT_SIZE || (had_output && next.detail.output_size() == 0)
            }) {
                had_output = range.detail.output_size() > 0;
                let reason =
                    if let Verdict::Failed(reason) = &range.verdict { reason.len() } else { 0 };
                let text = range.detail.worker_name.len() + reason;
                size += RANGE_SIZE + text as u64 + range.detail.output_size();
                outcomes.push(range);
            }
            send(Packet::Report(Report { seen: self.seen, credit: self.granted, outcomes }));
            if ranges.len() == 0 {
                return;
            }
        }
    }
}
