//! `--forward` with a command: each job's output becomes jobs for the next stage.

mod parent;
mod split;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;
use std::task::Poll;
use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Queues, Sink, SinkStatus, Slots, Stage};
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_os::process_id;
use fanpipe_protocol::{
    Attempts, Capacity, Event, Jobs, Load, Outcome, OutputPiece, Queue, Room, WIDE_WINDOW, Workers,
};

use self::parent::{Output, Parent};
pub use self::split::split;
use crate::command::CommandSink;

/// Children are made from the parents' output until this weight of them waits for the next stage.
const READ_AHEAD: u64 = 256 << 10;

/// Runs commands and sends their output on. A job ends only when the next stage has returned an
/// outcome for all of its output.
pub struct Forward {
    commands: CommandSink,
    next_stage: Box<dyn Sink>,
    /// Output for which the next stage has no room yet.
    unsent: Queue,
    /// The jobs that wait for those outcomes, keyed by the lane in their children's tickets.
    parents: HashMap<u64, Parent>,
    /// The lanes of those that have more children to come, and of those that may be able to send
    /// output or to end.
    with_unborn: BTreeSet<u64>,
    to_check: BTreeSet<u64>,
    /// The output of the children that are running.
    pieces: Attempts<Pieces>,
    next_lane: u64,
    max_size: u64,
    ended: VecDeque<Outcome>,
}

#[derive(Default)]
struct Pieces {
    output: Output,
    /// Why some of the output could not be held.
    error: Option<io::Error>,
}

impl Forward {
    pub fn new(commands: CommandSink, next_stage: Box<dyn Sink>, max_size: u64) -> Self {
        Self {
            commands,
            next_stage,
            unsent: Queue::default(),
            parents: HashMap::new(),
            with_unborn: BTreeSet::new(),
            to_check: BTreeSet::new(),
            pieces: Attempts::new(WIDE_WINDOW),
            next_lane: 0,
            max_size,
            ended: VecDeque::new(),
        }
    }

    fn adopt_finished_jobs(&mut self) {
        while let Some(finished) = self.commands.next_finished() {
            self.next_lane += 1;
            let parent = Parent::new(finished, self.next_lane, self.max_size);
            self.parents.insert(self.next_lane, parent);
            self.with_unborn.insert(self.next_lane);
        }
    }

    /// Queues the next children, with the oldest parent's first.
    fn refill(&mut self) {
        self.with_unborn.retain(|lane| {
            let Some(parent) = self.parents.get_mut(lane) else { return false };
            while self.unsent.load().bytes < READ_AHEAD
                && let Some(children) = parent.next_children()
            {
                self.unsent.push(children);
            }
            if !parent.has_unborn() {
                self.to_check.insert(*lane);
            }
            parent.has_unborn()
        });
    }

    fn collect_child_feedback(&mut self) -> Result<(), Halt> {
        while let Some(feedback) = self.next_stage.poll_feedback() {
            match feedback {
                Feedback::Output(piece) => self.hold(piece),
                Feedback::Outcome(children) => self.record(children),
                _ => {}
            }
        }
        while let Some(grant) = self.pieces.next_grant() {
            self.next_stage.handle_event(grant)?;
        }
        Ok(())
    }

    fn hold(&mut self, piece: OutputPiece) {
        let pieces = self.pieces.receive(&piece);
        if pieces.error.is_none() {
            pieces.error = pieces.output[piece.stream as usize].push(piece.bytes).err();
        }
    }

    fn record(&mut self, children: Outcome) {
        let Pieces { output, error } = self.pieces.finish(&children).unwrap_or_default();
        let lane = children.jobs.ticket.lane;
        if let Some(parent) = self.parents.get_mut(&lane) {
            parent.record_children(children, error.map_or(Ok(output), Err));
            self.to_check.insert(lane);
        }
    }

    /// Sends the parents' output upstream, and ends those that have nothing left to wait for.
    fn advance_parents(&mut self) {
        let mut sender = self.commands.outbox.sender();
        self.to_check.retain(|lane| {
            let Some(parent) = self.parents.get_mut(lane) else { return false };
            let awaits_credit = parent.send_output(&mut sender);
            if !awaits_credit && parent.is_settled() {
                self.ended.extend(self.parents.remove(lane).map(Parent::into_outcome));
            }
            awaits_credit
        });
    }

    /// Commands run only far enough ahead to keep the next stage busy, since every job that waits
    /// here would have to run again if this tool were lost.
    fn pace_commands(&mut self) {
        let SinkStatus { queued, dealt, .. } = self.next_stage.status();
        let far_ahead = self.parents.len() as u64 >= self.commands.limit().saturating_mul(2);
        let is_behind = !self.unsent.is_empty() || !self.with_unborn.is_empty();
        self.commands.hold_back(is_behind || (far_ahead && queued.messages > dealt));
    }
}

#[deny(clippy::missing_trait_methods)]
impl Stage for Forward {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.next_stage.advance(now)?;
        self.commands.collect()?;
        self.adopt_finished_jobs();
        self.collect_child_feedback()?;
        self.refill();
        while let Some(children) = self.unsent.take(self.next_stage.room()) {
            self.next_stage.put(children, now)?;
            self.collect_child_feedback()?;
        }
        self.refill();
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
        self.collect_child_feedback()?;
        self.advance_parents();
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

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        self.next_stage.queues()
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
        self.commands.handle_event(event.clone())?;
        match event {
            // These are for parents, whose tickets and runs mean nothing to the next stage.
            Event::OutputCredit(..) | Event::Kill(_) => Ok(()),
            _ => self.next_stage.handle_event(event),
        }
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let mut sender = self.commands.outbox.sender();
        sender.next_piece().map(Feedback::Output).or_else(|| {
            let outcome = self.ended.pop_front()?;
            sender.finish(outcome.jobs.ticket);
            Some(Feedback::Outcome(outcome))
        })
    }

    fn capacity(&self) -> Capacity {
        let hands_off = self.next_stage.capacity().workers.is_some_and(|workers| workers.hands_off);
        let own = self.commands.capacity();
        let workers = own.workers.unwrap_or_else(|| Workers::only(process_id()));
        Capacity { workers: Some(Workers { hands_off, ..workers }), ..own }
    }

    fn slots(&self) -> Option<Slots> {
        self.commands.slots()
    }

    fn status(&self) -> SinkStatus {
        self.commands.status()
    }
}
