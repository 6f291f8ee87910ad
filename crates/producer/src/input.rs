//! The producer's source. It takes in jobs from the reader thread at the pace of `--interval`, and
//! passes their output and outcomes to the `ResultWriter`.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{End, Feedback, Halt, Printer, Sink, Skipped, Source, SourceStatus, Stage};
use fanpipe_net::Watch;
use fanpipe_os::signals;
use fanpipe_protocol::{Event, Jobs, Queue, Room};

use crate::reader::{ReadEvent, ReaderThread};
use crate::results::ResultWriter;

/// A sleep may end up to this late, and the next interval is shortened to make up for it. A longer
/// delay is not made up, so that no burst follows it.
const TIMER_SLACK: Duration = Duration::from_millis(2);

pub struct Input {
    reader: ReaderThread,
    /// The jobs that have been read but not yet taken in.
    read_ahead: Queue,
    end: Option<End>,
    skipped: Skipped,
    interval: Option<Duration>,
    next_due: Instant,
    /// Whether `--interval` is holding back the next message.
    is_paced: bool,
    /// Whether the sink has been told that results are piling up.
    is_congested: bool,
    echo: Option<Printer>,
    results: Option<ResultWriter>,
}

impl Input {
    pub fn new(
        reader: ReaderThread,
        interval: Option<Duration>,
        echo: Option<Printer>,
        results: Option<ResultWriter>,
    ) -> Self {
        Self {
            reader,
            read_ahead: Queue::default(),
            end: None,
            skipped: Skipped::default(),
            interval,
            next_due: Instant::now(),
            is_paced: false,
            is_congested: false,
            echo,
            results,
        }
    }

    fn refill(&mut self) {
        while self.read_ahead.is_empty()
            && self.end.is_none()
            && let Some(event) = self.reader.next()
        {
            match event {
                ReadEvent::Jobs(jobs) => self.read_ahead.push(jobs),
                ReadEvent::EmptyLines(count) => self.skipped.empty += count,
                ReadEvent::DoneBefore(count) => self.skipped.done_before += count,
                ReadEvent::Oversize(notice) => {
                    log::warn!("{notice}");
                    self.skipped.oversize += 1;
                }
                ReadEvent::End(end) => self.end = Some(end),
            }
        }
    }

    fn advance_echo(&mut self, now: Instant) -> Result<(), Halt> {
        let Some(echo) = &mut self.echo else { return Ok(()) };
        let result = echo.advance(now);
        while echo.poll_feedback().is_some() {}
        if result.is_err() {
            self.echo = None;
        }
        match result {
            // Reading stops, but the jobs that were already taken in are still sent. After a signal
            // it stops anyway, and the input must not count as complete.
            Err(Halt::ReaderGone) if self.end.is_none() && signals::received() == 0 => {
                log::info!("nobody reads --echo any more, so the input stops here");
                (self.read_ahead, self.end) = (Queue::default(), Some(End::Complete));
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
        let written = self.results.as_mut().map_or(Ok(0), ResultWriter::advance);
        self.skipped.unread += written.inspect_err(|_| self.results = None)?;
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.is_paced {
            watch.deadline(self.next_due);
        }
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.results.iter_mut().for_each(ResultWriter::transmit);
        self.echo.as_mut().map_or(Ok(()), |echo| echo.transmit(now))
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.results.iter_mut().for_each(ResultWriter::stop_ordering);
        self.advance(now)?;
        self.transmit(now)?;
        let echoed = self.echo.iter().all(|echo| echo.status().queued.messages == 0);
        let written = self.results.iter().all(ResultWriter::is_written);
        Ok(if echoed && written { Poll::Ready(()) } else { Poll::Pending })
    }
}

impl Source for Input {
    fn take(&mut self, mut room: Room, now: Instant) -> Result<Option<Jobs>, Halt> {
        self.refill();
        self.is_paced = now < self.next_due;
        if self.is_paced || self.echo.as_ref().is_some_and(|echo| echo.room().is_none()) {
            return Ok(None);
        }
        if self.interval.is_some() {
            room = room.at_most(1);
        }
        let Some(jobs) = self.read_ahead.take(room) else {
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
        self.is_paced = false;
    }

    fn poll_event(&mut self) -> Option<Event> {
        if let Some(grant) = self.results.as_mut().and_then(ResultWriter::next_grant) {
            return Some(grant);
        }
        let is_full = self.results.as_ref().is_some_and(ResultWriter::is_full);
        (std::mem::replace(&mut self.is_congested, is_full) != is_full)
            .then_some(Event::Congested(is_full))
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        if let Some(results) = &mut self.results {
            results.push(feedback);
        }
    }

    fn status(&self) -> SourceStatus {
        SourceStatus {
            end: self.end.clone(),

            is_finite: true,
            total: self.reader.total(),
            skipped: self.skipped,
            ..SourceStatus::default()
        }
    }
}
