//! A job whose output is forwarded as child jobs. Its outcome and its output depend on theirs.

use std::collections::BTreeMap;
use std::io;

use fanpipe_core::Held;
use fanpipe_protocol::worker::{Finished, Messages};
use fanpipe_protocol::{
    Extensions, FIRST_OUTPUT_CREDIT, History, Jobs, LARGEST_PIECE, Outcome, OutputSender, Stream,
    Ticket, Verdict,
};

/// No more children are made while this many outcomes wait for an earlier child's.
const MOST_OUT_OF_ORDER: usize = 10_000;

/// A command's stdout and stderr.
pub type Output = [Held; 2];

pub struct Parent {
    outcome: Outcome,
    /// The messages that have not become children yet, until all have.
    unborn: Option<Messages>,
    /// The next child's ticket. By its lane, the children's outcomes find their parent.
    next_child: Ticket,
    /// How many children have no outcome yet.
    pending_children: u64,
    /// The output that is in order, and the index of the child whose output comes next.
    output: Output,
    next_in_order: u64,
    /// The output of later children, each with the index after theirs.
    out_of_order: BTreeMap<u64, (u64, Output)>,
    /// How much more output fits in the outcome, if the owner takes no pieces.
    space: Option<u64>,
}

impl Parent {
    pub fn new(Finished { outcome, messages, .. }: Finished, lane: u64, max_size: u64) -> Self {
        let takes_pieces = outcome.jobs.extensions.contains(Extensions::OUTPUT_PIECES);
        let mut parent = Self {
            outcome,
            unborn: Some(messages),
            next_child: Ticket { lane, index: 0 },
            pending_children: 0,
            output: Output::default(),
            next_in_order: 0,
            out_of_order: BTreeMap::new(),
            space: (!takes_pieces).then_some(max_size),
        };
        parent.outcome.jobs.batch.empty_block();
        let own = std::mem::take(&mut parent.outcome.detail.stderr);
        let held = parent.output[Stream::Stderr as usize].push(own);
        parent.check(held);
        parent
    }

    /// The next children, or `None` if there are none at present.
    pub fn next_children(&mut self) -> Option<Jobs> {
        let unborn =
            self.unborn.as_mut().filter(|_| self.out_of_order.len() < MOST_OUT_OF_ORDER)?;
        let next = unborn.next().transpose();
        let Some(batch) = self.check(next).flatten() else {
            self.unborn = None;
            return None;
        };
        let (parent, ticket) = (&self.outcome.jobs, self.next_child);
        let History { attempt, avoid, .. } = parent.history.clone();
        let children = Jobs {
            ticket,
            // They may have run in an earlier attempt of the parent.
            history: History { attempt, avoid, ..History::NEW },
            wants_output: parent.wants_output,
            needs_outcome: parent.needs_outcome,
            in_long_backlog: parent.in_long_backlog,
            may_stop_run: parent.may_stop_run,
            extensions: parent.extensions & (Extensions::OUTPUT_PIECES | Extensions::MERGED_OUTPUT),
            ..Jobs::new(batch, parent.id.first_child().after(ticket.index))
        };
        self.next_child = ticket.after(children.len());
        self.pending_children += children.len();
        Some(children)
    }

    pub fn has_unborn(&self) -> bool {
        self.unborn.is_some()
    }

    /// `pieces` is the output that came before the outcome.
    pub fn record_children(&mut self, outcome: Outcome, pieces: io::Result<Output>) {
        let Outcome { jobs, verdict, mut detail } = outcome;
        self.pending_children -= jobs.len();
        if jobs.wants_output {
            let output = pieces.and_then(|mut output| {
                for (held, rest) in output.iter_mut().zip(detail.output_mut()) {
                    held.push(std::mem::take(rest))?;
                }
                self.use_space(&output).map(|()| output)
            });
            let output = self.check(output).unwrap_or_default();
            self.put_in_order(&jobs, output);
        }
        if self.outcome.verdict.is_success() && !verdict.is_success() {
            // A retry should avoid the worker on which the child failed.
            self.outcome.detail.worker = detail.worker;
            self.outcome.detail.worker_name = detail.worker_name;
        }
        self.lower_to(match verdict {
            Verdict::Failed(reason) => {
                Verdict::Failed(format!("its output {} failed: {reason}", jobs.batch.first()))
            }
            verdict => verdict,
        });
    }

    /// Sends the output that is in order, as far as there is credit. Returns whether some is left.
    pub fn send_output(&mut self, sender: &mut OutputSender) -> bool {
        for stream in Stream::BOTH {
            while self.has_pieces_to_send()
                && !self.output[stream as usize].is_empty()
                && sender.credit(self.outcome.jobs.ticket) > 0
            {
                let piece = self.output[stream as usize].pop(LARGEST_PIECE);
                match self.check(piece) {
                    Some(bytes) => sender.send(&self.outcome.jobs, stream, bytes),
                    None => self.output = Output::default(),
                }
            }
        }
        self.has_pieces_to_send()
    }

    /// Whether every child has its outcome.
    pub fn is_settled(&self) -> bool {
        self.unborn.is_none() && self.pending_children == 0
    }

    pub fn into_outcome(mut self) -> Outcome {
        let [stdout, stderr] = self.output.each_mut().map(|held| held.pop(u64::MAX));
        self.outcome.detail.stdout = self.check(stdout).unwrap_or_default();
        self.outcome.detail.stderr = self.check(stderr).unwrap_or_default();
        self.outcome
    }

    /// The last of the output goes in the outcome.
    fn has_pieces_to_send(&self) -> bool {
        let in_outcome = if self.is_settled() { FIRST_OUTPUT_CREDIT } else { 0 };
        self.space.is_none() && size(&self.output) > in_outcome
    }

    fn use_space(&mut self, output: &Output) -> io::Result<()> {
        let Some(space) = &mut self.space else { return Ok(()) };
        let too_much = || io::Error::other("the later stages' output is over --max-size");
        *space = space.checked_sub(size(output)).ok_or_else(too_much)?;
        Ok(())
    }

    fn put_in_order(&mut self, children: &Jobs, output: Output) {
        self.out_of_order.insert(children.ticket.index, (children.tickets().end.index, output));
        while let Some((end, mut output)) = self.out_of_order.remove(&self.next_in_order) {
            self.next_in_order = end;
            self.output.iter_mut().zip(&mut output).for_each(|(own, theirs)| own.append(theirs));
        }
    }

    /// An error fails the parent.
    fn check<T>(&mut self, result: io::Result<T>) -> Option<T> {
        result.inspect_err(|error| self.lower_to(Verdict::Failed(error.to_string()))).ok()
    }

    /// Makes the parent's verdict no better than `verdict`, which is that of a child.
    fn lower_to(&mut self, verdict: Verdict) {
        if self.outcome.verdict.is_success() && verdict != Verdict::Done {
            self.outcome.verdict = verdict;
        }
    }
}

fn size(output: &Output) -> u64 {
    output.iter().map(Held::len).sum()
}
