//! The producer's source. It takes in jobs from the reader thread at the pace of `--interval`, and
//! passes their output and outcomes to the `ResultWriter`.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{End, Feedback, Halt, Printer, Sink, Skipped, Source, SourceStatus, Stage};
use fanpipe_net::Watch;
use fanpipe_os::signals;
use fanpipe_protocol::{Event, Extensions, Jobs, Pace, Queue, Room};

use crate::reader::{ReadEvent, ReaderThread};
use crate::results::ResultWriter;

pub struct Input {
    reader: ReaderThread,
    /// The jobs that have been read but not yet taken in.
    read_ahead: Queue,
    end: Option<End>,
    skipped: Skipped,
    pace: Option<Pace>,
    /// Until when `--interval` is holding back the next message, if it is.
    held_until: Option<Instant>,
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
            pace: interval.and_then(|interval| Pace::new(interval, Instant::now())),
            held_until: None,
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
        self.results.as_mut().map_or(Ok(()), ResultWriter::advance)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.held_until.into_iter().for_each(|due| watch.deadline(due));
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
        self.held_until = self.pace.and_then(|pace| pace.deadline(now));
        if self.held_until.is_some() || self.echo.as_ref().is_some_and(|echo| echo.room().is_none())
        {
            return Ok(None);
        }
        if self.pace.is_some() {
            room = room.at_most(1);
        }
        let Some(mut jobs) = self.read_ahead.take(room) else {
            return Ok(None);
        };
        jobs.extensions |= Extensions::COMPLETION;
        self.pace.iter_mut().for_each(|pace| pace.spend(now));
        if let Some(echo) = &mut self.echo {
            echo.put(jobs.clone(), now)?;
        }
        Ok(Some(jobs))
    }

    fn stop_intake(&mut self) {
        self.held_until = None;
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
            skipped: Skipped {
                unread: self.results.as_ref().map_or(0, ResultWriter::undelivered),
                ..self.skipped
            },
            ..SourceStatus::default()
        }
    }
}
