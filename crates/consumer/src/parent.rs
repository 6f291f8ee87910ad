//! A job whose output has been forwarded, and which ends as those children do.

use std::collections::BTreeMap;

use bytes::Bytes;
use fanpipe_message::{Batch, History, Jobs, Outcome, Ticket, Verdict};

pub struct Parent {
    outcome: Outcome,
    children_out: u64,
    /// The children's stdout and stderr, by their order.
    outputs: BTreeMap<u64, [Bytes; 2]>,
    output_size: u64,
}

impl Parent {
    /// Also returns the children, whose tickets have this `lane`.
    pub fn new(outcome: Outcome, messages: Vec<Batch>, lane: u64) -> (Self, Vec<Jobs>) {
        let Jobs { id, history, wants_output, .. } = &outcome.jobs;
        let mut children_out = 0;
        let child = |batch| {
            let children = Jobs {
                batch,
                ticket: Ticket { lane, index: children_out },
                id: id.first_child().after(children_out),
                // They may have run under an earlier attempt of their parent.
                history: History {
                    attempt: history.attempt,
                    avoid: history.avoid.clone(),
                    ..History::NEW
                },
                wants_output: *wants_output,
            };
            children_out += children.len();
            children
        };
        let children = messages.into_iter().map(child).collect();
        (Self { outcome, children_out, outputs: BTreeMap::new(), output_size: 0 }, children)
    }

    pub fn record_children(&mut self, Outcome { jobs, verdict, detail }: Outcome, max_size: u64) {
        self.children_out -= jobs.len();
        self.output_size += detail.output_size();
        if self.output_size > max_size {
            self.outputs.clear();
            self.lower_to(Verdict::Failed("the later stages' output is over --max-size".into()));
        } else if detail.output_size() > 0 {
            self.outputs.insert(jobs.ticket.index, [detail.stdout, detail.stderr]);
        }
        if self.outcome.verdict.is_success() && !verdict.is_success() {
            // That is the worker for a retry to avoid.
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
        self.children_out == 0
    }

    pub fn into_outcome(mut self) -> Outcome {
        let detail = &mut self.outcome.detail;
        for (stream, own) in [&mut detail.stdout, &mut detail.stderr].into_iter().enumerate() {
            let theirs = self.outputs.values().map(|output| &output[stream][..]);
            *own = [&own[..]].into_iter().chain(theirs).collect::<Vec<_>>().concat().into();
        }
        self.outcome
    }

    /// A parent can claim no more than its least successful child.
    fn lower_to(&mut self, verdict: Verdict) {
        if self.outcome.verdict.is_success() && verdict != Verdict::Done {
            self.outcome.verdict = verdict;
        }
    }
}
