//! `--forward` with a command: each job's output becomes jobs for the next stage.

use std::collections::{HashMap, VecDeque};
use std::task::Poll;
use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Sink, SinkStatus, Stage};
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_os::process_id;
use fanpipe_protocol::worker::Finished;
use fanpipe_protocol::{Capacity, Event, Jobs, Load, Outcome, Queue, Room, Workers};

use crate::command::CommandSink;
use crate::parent::Parent;

/// Runs commands and sends their output on. A job ends only when the next stage has returned an
/// outcome for all of its output.
pub struct Forward {
    commands: CommandSink,
    next_stage: Box<dyn Sink>,
    /// Output for which the next stage has no room yet.
    unsent: Queue,
    /// The jobs that wait for those outcomes, keyed by the lane in their children's tickets.
    parents: HashMap<u64, Parent>,
    next_lane: u64,
    max_size: u64,
    ended: VecDeque<Outcome>,
}

impl Forward {
    pub fn new(commands: CommandSink, next_stage: Box<dyn Sink>, max_size: u64) -> Self {
        Self {
            commands,
            next_stage,
            unsent: Queue::default(),
            parents: HashMap::new(),
            next_lane: 0,
            max_size,
            ended: VecDeque::new(),
        }
    }

    fn queue_children(&mut self, Finished { outcome, messages, .. }: Finished) {
        self.next_lane += 1;
        let (parent, children) = Parent::new(outcome, messages, self.next_lane);
        children.into_iter().for_each(|jobs| self.unsent.push(jobs));
        self.parents.insert(self.next_lane, parent);
        self.end_if_settled(self.next_lane);
    }

    fn collect_child_outcomes(&mut self) {
        while let Some(feedback) = self.next_stage.poll_feedback() {
            if let Feedback::Outcome(children) = feedback {
                let lane = children.jobs.ticket.lane;
                self.parents
                    .entry(lane)
                    .and_modify(|parent| parent.record_children(children, self.max_size));
                self.end_if_settled(lane);
            }
        }
    }

    fn end_if_settled(&mut self, lane: u64) {
        if self.parents.get(&lane).is_some_and(Parent::is_settled) {
            self.ended.extend(self.parents.remove(&lane).map(Parent::into_outcome));
        }
    }

    /// Commands run only far enough ahead to keep the next stage busy, since every job that waits
    /// here would have to run again if this tool were lost.
    fn pace_commands(&mut self) {
        let SinkStatus { queued, dealt, .. } = self.next_stage.status();
        let far_ahead = self.parents.len() as u64 >= self.commands.limit().saturating_mul(2);
        self.commands.hold_back(!self.unsent.is_empty() || (far_ahead && queued.messages > dealt));
    }
}

#[deny(clippy::missing_trait_methods)]
impl Stage for Forward {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.next_stage.advance(now)?;
        self.commands.collect()?;
        while let Some(finished) = self.commands.next_finished() {
            self.queue_children(finished);
        }
        self.collect_child_outcomes();
        while let Some(children) = self.unsent.take(self.next_stage.room()) {
            self.next_stage.put(children, now)?;
            self.collect_child_outcomes();
        }
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.next_stage.watch(watch);
        self.commands.watch_queue(watch);
        // The next stage makes room as it transmits, which is after `advance` has filled it.
        if self.unsent.front().is_some_and(|next| {
            self.next_stage.room().admits(Load::of_one(next.batch.first().size()))
        }) {
            watch.deadline(Instant::now());
        }
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.next_stage.transmit(now)?;
        self.collect_child_outcomes();
        self.pace_commands();
        self.commands.transmit(now)
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        // Nothing sends this output any more, so it must not keep waking the loop.
        self.unsent = Queue::default();
        let (commands, next_stage) = (self.commands.close(now)?, self.next_stage.close(now)?);
        Ok(if commands.is_ready() { next_stage } else { Poll::Pending })
    }

    fn waiting(&self) -> Option<Wait> {
        self.next_stage.waiting()
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.next_stage.attachments()
    }
}

#[deny(clippy::missing_trait_methods)]
impl Sink for Forward {
    fn room(&self) -> Room {
        self.commands.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.commands.put(jobs, now)
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        self.commands.handle_event(event)?;
        self.next_stage.handle_event(event)
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        self.ended.pop_front().map(Feedback::Outcome)
    }

    fn capacity(&self) -> Capacity {
        let hands_off = self.next_stage.capacity().workers.is_some_and(|workers| workers.hands_off);
        let own = self.commands.capacity();
        let workers = own.workers.unwrap_or_else(|| Workers::only(process_id()));
        Capacity { workers: Some(Workers { hands_off, ..workers }), ..own }
    }

    fn status(&self) -> SinkStatus {
        self.commands.status()
    }
}
