//! `--forward` with a command: each job's output becomes messages for the next stage.

use std::collections::{HashMap, VecDeque};
use std::task::Poll;
use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Held, Sink, Stage, Wait, Watch};
use fanpipe_message::{Jobs, Outcome, Queue, Room, Ticket, Verdict};

use crate::command::{Finished, Slots};

/// A job ends only when the next stage has answered for all of its output.
pub struct Forward {
    slots: Slots,
    next_stage: Box<dyn Sink>,
    /// Output for which the next stage has no room yet. No command starts while there is any.
    unsent: Queue,
    /// By the lane on the tickets of their output.
    parents: HashMap<u64, Parent>,
    next_lane: u64,
    ended: VecDeque<Outcome>,
}

struct Parent {
    outcome: Outcome,
    children_out: u64,
}

impl Forward {
    pub fn new(slots: Slots, next_stage: Box<dyn Sink>) -> Self {
        Self {
            slots,
            next_stage,
            unsent: Queue::default(),
            parents: HashMap::new(),
            next_lane: 0,
            ended: VecDeque::new(),
        }
    }

    fn adopt(&mut self, Finished { outcome, messages }: Finished) {
        let mut ticket = Ticket { lane: self.next_lane, index: 0 };
        self.next_lane += 1;
        for batch in messages {
            let children = Jobs { ticket, ..Jobs::new(batch) };
            ticket.index += children.len();
            self.unsent.push(children);
        }
        if ticket.index == 0 {
            self.ended.push_back(outcome);
        } else {
            self.parents.insert(ticket.lane, Parent { outcome, children_out: ticket.index });
        }
    }

    fn settle(&mut self, children: Outcome) {
        let lane = children.jobs.ticket.lane;
        let Some(parent) = self.parents.get_mut(&lane) else { return };
        parent.children_out -= children.jobs.len();
        // The parent can claim no more than its least successful child.
        if matches!(parent.outcome.verdict, Verdict::Done | Verdict::Sent)
            && children.verdict != Verdict::Done
        {
            parent.outcome.verdict = children.verdict;
        }
        if parent.children_out == 0 {
            self.ended.extend(self.parents.remove(&lane).map(|parent| parent.outcome));
        }
    }

    fn settle_answered(&mut self) {
        while let Some(feedback) = self.next_stage.feedback() {
            if let Feedback::Outcome(children) = feedback {
                self.settle(children);
            }
        }
    }
}

impl Stage for Forward {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.next_stage.advance(now)?;
        self.slots.collect()?;
        while let Some(finished) = self.slots.next_finished() {
            self.adopt(finished);
        }
        self.settle_answered();
        while let Some(children) = self.unsent.take(self.next_stage.room()) {
            self.next_stage.put(children, now)?;
            self.settle_answered();
        }
        self.slots.hold_back(!self.unsent.is_empty())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.next_stage.watch(watch);
    }

    fn waiting(&self) -> Option<Wait> {
        self.next_stage.waiting()
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.next_stage.close(now)
    }
}

impl Sink for Forward {
    fn room(&self) -> Room {
        self.slots.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.slots.put(jobs, now)
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.ended.pop_front().map(Feedback::Outcome)
    }

    fn held(&self) -> Held {
        self.slots.held()
    }

    fn return_queued(&mut self) {
        self.slots.return_queued();
    }
}
