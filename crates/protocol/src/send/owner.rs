//! Keeps each job until it has succeeded or failed for good, and deals it again as needed.

use std::collections::VecDeque;
use std::time::Instant;

use fanpipe_message::{Jobs, Load, Outcome, Queue, Room, Span, Verdict};

use crate::packet::MOST_AVOIDED;
use crate::{Dispatcher, News};

/// A job fails once this many workers have been lost while they held it.
const MOST_LOSSES: u32 = 5;

pub struct Owner {
    dispatcher: Dispatcher,
    tries: u32,
    /// Jobs that have never been dealt.
    fresh: Queue,
    /// Jobs that have come back, which go first.
    again: Queue,
    settled: VecDeque<Outcome>,
    /// `None` unless someone reads it.
    journal: Option<VecDeque<Span>>,
}

impl Owner {
    /// A failing job gets `tries` runs in all.
    pub fn new(dispatcher: Dispatcher, tries: u32) -> Self {
        Self {
            dispatcher,
            tries,
            fresh: Queue::default(),
            again: Queue::default(),
            settled: VecDeque::new(),
            journal: None,
        }
    }

    pub fn keep_journal(&mut self) {
        self.journal = Some(VecDeque::new());
    }

    /// The next change to the history with which unsettled jobs would start again after a crash.
    pub fn next_progress(&mut self) -> Option<Span> {
        self.journal.as_mut()?.pop_front()
    }

    pub fn dispatcher(&self) -> &Dispatcher {
        &self.dispatcher
    }

    pub fn dispatcher_mut(&mut self) -> &mut Dispatcher {
        &mut self.dispatcher
    }

    pub fn room(&self) -> Room {
        Room::under(self.dispatcher.mark(), self.held())
    }

    /// Every job that is not settled, whether waiting or dealt.
    pub fn held(&self) -> Load {
        self.waiting() + self.dispatcher.held()
    }

    pub fn waiting(&self) -> Load {
        self.fresh.load() + self.again.load()
    }

    pub fn put(&mut self, jobs: Jobs) {
        self.fresh.push(jobs);
    }

    pub fn advance(&mut self, now: Instant) {
        self.dispatcher.advance(now);
        self.judge_outcomes();
    }

    /// Ends a turn: deals as many jobs as there is credit for, and passes on the news.
    pub fn hear(&mut self, news: News) {
        for (id, standing) in news.producers {
            self.dispatcher.announce(id, standing);
        }
        let waiting = loop {
            if news.end.is_some() {
                break false;
            }
            // Retries go on despite congestion, which may be waiting for one of them.
            let use_fresh = self.again.is_empty() && !news.congested;
            let queue = if use_fresh { &mut self.fresh } else { &mut self.again };
            if queue.is_empty() || !self.dispatcher.has_credit() {
                break !queue.is_empty();
            }
            queue.take_with(|jobs| {
                let before = jobs.span();
                self.dispatcher.deal(jobs);
                let dealt = Span { count: before.count - jobs.len(), ..before }.after_run();
                self.journal.iter_mut().for_each(|journal| journal.push_back(dealt.clone()));
            });
            self.judge_outcomes();
        };
        self.dispatcher.ask_for_credit(waiting, false);
    }

    /// The next jobs that have succeeded, or failed for good.
    pub fn next_outcome(&mut self) -> Option<Outcome> {
        self.settled.pop_front()
    }

    fn judge_outcomes(&mut self) {
        while let Some(mut outcome) = self.dispatcher.next_outcome() {
            if self.deserves_another_run(&mut outcome) {
                let history = &mut outcome.jobs.history;
                let may_have_run = outcome.verdict != Verdict::Returned;
                history.attempt = history.attempt.saturating_add(may_have_run.into());
                self.journal.iter_mut().for_each(|journal| journal.push_back(outcome.jobs.span()));
                self.again.push(outcome.jobs);
            } else {
                self.settled.push_back(outcome);
            }
        }
    }

    /// Enters the outcome in the jobs' history.
    fn deserves_another_run(&self, outcome: &mut Outcome) -> bool {
        let history = &mut outcome.jobs.history;
        match &outcome.verdict {
            Verdict::Done | Verdict::Sent | Verdict::Stored | Verdict::Dropped => false,
            Verdict::Returned | Verdict::Interrupted => true,
            Verdict::Failed(_) => {
                history.failures += 1;
                history.avoid.retain(|&worker| worker != outcome.detail.worker);
                history.avoid.push(outcome.detail.worker);
                history.avoid.drain(..history.avoid.len().saturating_sub(MOST_AVOIDED));
                history.failures < self.tries
            }
            Verdict::WorkerLost => {
                history.losses += 1;
                if history.losses >= MOST_LOSSES {
                    let reason = format!("{MOST_LOSSES} workers were lost while they held it");
                    outcome.verdict = Verdict::Failed(reason);
                }
                history.losses < MOST_LOSSES
            }
        }
    }
}
