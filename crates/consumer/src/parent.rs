//! A job whose output has been forwarded as child jobs. Its outcome depends on theirs.

use std::collections::BTreeMap;

use bytes::Bytes;
use fanpipe_protocol::{Batch, History, Jobs, Outcome, Ticket, Verdict};

pub struct Parent {
    outcome: Outcome,
    /// How many children have no outcome yet.
    pending_children: u64,
    /// The children's stdout and stderr, keyed by each child's position.
    outputs: BTreeMap<u64, [Bytes; 2]>,
    output_size: u64,
}

impl Parent {
    /// Returns the parent and its children. The children's tickets get this `lane`, by which their
    /// outcomes find the parent again.
    pub fn new(outcome: Outcome, messages: Vec<Batch>, lane: u64) -> (Self, Vec<Jobs>) {
        let Jobs {
            id, history, wants_output, needs_outcome, in_long_backlog, may_stop_run, ..
        } = &outcome.jobs;
        let mut pending_children = 0;
        let child = |batch| {
            let children = Jobs {
                batch,
                ticket: Ticket { lane, index: pending_children },
                id: id.first_child().after(pending_children),
                // The children inherit the attempt, because they may have run in an earlier attempt
                // of the parent.
                history: History {
                    attempt: history.attempt,
                    avoid: history.avoid.clone(),
                    ..History::NEW
                },
                wants_output: *wants_output,
                needs_outcome: *needs_outcome,
                in_long_backlog: *in_long_backlog,
                has_fields: false,
                may_stop_run: *may_stop_run,
                sender: None,
            };
            pending_children += children.len();
            children
        };
        let children = messages.into_iter().map(child).collect();
        (Self { outcome, pending_children, outputs: BTreeMap::new(), output_size: 0 }, children)
    }

    pub fn record_children(&mut self, Outcome { jobs, verdict, detail }: Outcome, max_size: u64) {
        self.pending_children -= jobs.len();
        self.output_size += detail.output_size();
        if self.output_size > max_size {
            self.outputs.clear();
            self.lower_to(Verdict::Failed("the later stages' output is over --max-size".into()));
        } else if detail.output_size() > 0 {
            self.outputs.insert(jobs.ticket.index, [detail.stdout, detail.stderr]);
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

    pub fn is_settled(&self) -> bool {
        self.pending_children == 0
    }

    pub fn into_outcome(mut self) -> Outcome {
        let detail = &mut self.outcome.detail;
        for (stream, own) in [&mut detail.stdout, &mut detail.stderr].into_iter().enumerate() {
            let theirs = self.outputs.values().map(|output| &output[stream][..]);
            *own = [&own[..]].into_iter().chain(theirs).collect::<Vec<_>>().concat().into();
        }
        self.outcome
    }

    /// Makes the parent's verdict no better than `verdict`, which is that of a child.
    fn lower_to(&mut self, verdict: Verdict) {
        if self.outcome.verdict.is_success() && verdict != Verdict::Done {
            self.outcome.verdict = verdict;
        }
    }
}
