//! The producer's source: takes in what the feed has read, at the pace that was asked for.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Halt, Printer, Sink, Skipped, Source, Stage, Watch};
use fanpipe_message::{Jobs, Queue, Room};

use crate::feed::{Feed, Found};

/// Sleeps end this late, and the pace makes up for it. A longer delay is not followed by a burst.
const TIMER_SLACK: Duration = Duration::from_millis(2);

pub struct Input {
    feed: Feed,
    /// Read, but not yet taken in.
    ahead: Queue,
    end: Option<anyhow::Result<()>>,
    skipped: Skipped,
    interval: Option<Duration>,
    next_due: Instant,
    /// Whether only the pace is holding back the next message.
    early: bool,
    echo: Option<Printer>,
}

impl Input {
    pub fn new(feed: Feed, interval: Option<Duration>, echo: Option<Printer>) -> Self {
        Self {
            feed,
            ahead: Queue::default(),
            end: None,
            skipped: Skipped::default(),
            interval,
            next_due: Instant::now(),
            early: false,
            echo,
        }
    }

    fn refill(&mut self) {
        while self.ahead.is_empty()
            && let Some(found) = self.feed.next()
        {
            match found {
                Found::Messages(batch) => self.ahead.push(Jobs::new(batch)),
                Found::EmptyLines(count) => self.skipped.empty += count,
                Found::Oversize(notice) => {
                    log::warn!("{notice}");
                    self.skipped.oversize += 1;
                }
                Found::End(result) => self.end = Some(result),
            }
        }
    }
}

impl Stage for Input {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        if let Some(echo) = &mut self.echo {
            echo.advance(now)?;
            while echo.feedback().is_some() {}
        }
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.early {
            watch.deadline(self.next_due);
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.pause();
        if self.advance(now).is_err() {
            self.echo = None;
        }
        let printing = self.echo.as_ref().is_some_and(|echo| echo.held().queued.messages > 0);
        Ok(if printing { Poll::Pending } else { Poll::Ready(()) })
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

    fn pause(&mut self) {
        self.early = false;
    }

    fn ended(&self) -> Option<Result<(), &anyhow::Error>> {
        self.end.as_ref().map(|result| result.as_ref().copied())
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
