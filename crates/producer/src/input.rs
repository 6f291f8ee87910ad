//! The producer's source: takes in what the feed has read, at the pace that was asked for, and
//! gives the outcomes to the ledger.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{End, Feedback, Halt, News, Printer, Sink, Skipped, Source, Stage, Watch};
use fanpipe_message::{Jobs, Queue, Room};

use crate::feed::{Feed, Found};
use crate::ledger::Ledger;

/// Sleeps end this late, and the pace makes up for it. A longer delay is not followed by a burst.
const TIMER_SLACK: Duration = Duration::from_millis(2);

pub struct Input {
    feed: Feed,
    /// Read, but not yet taken in.
    ahead: Queue,
    end: Option<End>,
    skipped: Skipped,
    interval: Option<Duration>,
    next_due: Instant,
    /// Whether only the pace is holding back the next message.
    early: bool,
    echo: Option<Printer>,
    ledger: Option<Ledger>,
}

impl Input {
    pub fn new(
        feed: Feed,
        interval: Option<Duration>,
        echo: Option<Printer>,
        ledger: Option<Ledger>,
    ) -> Self {
        Self {
            feed,
            ahead: Queue::default(),
            end: None,
            skipped: Skipped::default(),
            interval,
            next_due: Instant::now(),
            early: false,
            echo,
            ledger,
        }
    }

    fn refill(&mut self) {
        while self.ahead.is_empty()
            && self.end.is_none()
            && let Some(found) = self.feed.next()
        {
            match found {
                Found::Jobs(jobs) => self.ahead.push(jobs),
                Found::EmptyLines(count) => self.skipped.empty += count,
                Found::DoneBefore(count) => self.skipped.done_before += count,
                Found::Oversize(notice) => {
                    log::warn!("{notice}");
                    self.skipped.oversize += 1;
                }
                Found::End(end) => self.end = Some(end),
            }
        }
    }

    fn advance_echo(&mut self, now: Instant) -> Result<(), Halt> {
        let Some(echo) = &mut self.echo else { return Ok(()) };
        let result = echo.advance(now);
        while echo.feedback().is_some() {}
        if result.is_err() {
            self.echo = None;
        }
        match result {
            // What has been taken in is still sent.
            Err(Halt::ReaderGone) if self.end.is_none() => {
                log::info!("nobody reads --echo any more, so the input stops here");
                (self.ahead, self.end) = (Queue::default(), Some(End::Complete));
                Ok(())
            }
            Err(Halt::ReaderGone) => Ok(()),
            result => result,
        }
    }
}

impl Stage for Input {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.advance_echo(now)?;
        let written = self.ledger.as_mut().map_or(Ok(()), Ledger::advance);
        written.inspect_err(|_| self.ledger = None)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.early {
            watch.deadline(self.next_due);
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.ledger.iter_mut().for_each(Ledger::give_up_order);
        self.advance(now)?;
        let echoed = self.echo.iter().all(|echo| echo.held().queued.messages == 0);
        let written = self.ledger.iter().all(Ledger::is_written);
        Ok(if echoed && written { Poll::Ready(()) } else { Poll::Pending })
    }
}

impl Source for Input {
    fn take(&mut self, mut room: Room, now: Instant) -> Result<Option<Jobs>, Halt> {
        self.refill();
        self.early = now < self.next_due;
        if self.early || self.echo.as_ref().is_some_and(|echo| echo.room().is_none()) {
            return Ok(None);
        }
        if self.interval.is_some() {
            room = room.at_most(1);
        }
        let Some(jobs) = self.ahead.take(room) else {
            return Ok(None);
        };
        if let Some(interval) = self.interval {
            self.next_due = self.next_due.max(now - TIMER_SLACK) + interval;
        }
        if let Some(echo) = &mut self.echo {
            echo.put(jobs.clone(), now)?;
        }
        Ok(Some(jobs))
    }

    fn stop_intake(&mut self) {
        self.early = false;
    }

    fn news(&mut self) -> News {
        News { congested: self.ledger.as_ref().is_some_and(Ledger::is_full), ..News::default() }
    }

    fn feed_back(&mut self, feedback: Feedback) {
        if let (Feedback::Outcome(outcome), Some(ledger)) = (feedback, &mut self.ledger) {
            ledger.enter(outcome);
        }
    }

    fn ended(&self) -> Option<End> {
        self.end.clone()
    }

    fn is_finite(&self) -> bool {
        true
    }

    fn total(&self) -> Option<u64> {
        self.feed.total()
    }

    fn skipped(&self) -> Skipped {
        self.skipped
    }
}
