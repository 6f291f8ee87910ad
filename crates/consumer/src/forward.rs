//! `--forward` with a command: each job's output becomes jobs for the next stage.

use std::collections::{HashMap, VecDeque};
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Feedback, Halt, Held, Sink, Stage};
use fanpipe_net::Watch;
use fanpipe_os::process_id;
use fanpipe_protocol::{Capacity, Jobs, News, Outcome, Queue, Room, Workers};

use crate::command::{Finished, Slots};
use crate::parent::Parent;

/// Runs commands and sends their output on. A job ends only when the next stage has returned an
/// outcome for all of its output.
pub struct Forward {
    slots: Slots,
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
    pub fn new(slots: Slots, next_stage: Box<dyn Sink>, max_size: u64) -> Self {
        Self {
            slots,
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
        while let Some(feedback) = self.next_stage.feedback() {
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
    fn pace_commands(&mut self, now: Instant) {
        let Held { queued, dealt, .. } = self.next_stage.held();
        let far_ahead = self.parents.len() as u64 >= self.slots.limit().saturating_mul(2);
        self.slots
            .hold_back(!self.unsent.is_empty() || (far_ahead && queued.messages > dealt), now);
    }
}

impl Stage for Forward {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.next_stage.advance(now)?;
        self.slots.collect()?;
        while let Some(finished) = self.slots.next_finished() {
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
        self.slots.watch_queue(watch);
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.next_stage.transmit(now)?;
        self.collect_child_outcomes();
        self.pace_commands(now);
        Ok(())
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        let (slots, next_stage) = (self.slots.close(now)?, self.next_stage.close(now)?);
        Ok(if slots.is_ready() { next_stage } else { Poll::Pending })
    }

    fn inner_sink(&self) -> Option<&dyn Sink> {
        Some(&*self.next_stage)
    }

    fn inner_sink_mut(&mut self) -> Option<&mut dyn Sink> {
        Some(&mut *self.next_stage)
    }
}

impl Sink for Forward {
    fn room(&self) -> Room {
        self.slots.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.slots.put(jobs, now)
    }

    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        self.slots.handle_news(&news);
        self.next_stage.hear(news, now)
    }

    fn set_round_trip(&mut self, round_trip: Duration) {
        self.slots.set_round_trip(round_trip);
    }

    fn begin_shutdown(&mut self) {
        self.slots.begin_shutdown();
        self.next_stage.begin_shutdown();
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.ended.pop_front().map(Feedback::Outcome)
    }

    fn offer(&self) -> Capacity {
        let hands_off = self.next_stage.offer().workers.is_some_and(|workers| workers.hands_off);
        Capacity {
            workers: Some(Workers { ids: vec![process_id()], hands_off }),
            ..self.slots.offer()
        }
    }

    fn held(&self) -> Held {
        self.slots.held()
    }

    fn return_queued(&mut self) {
        self.slots.return_queued();
    }
}
