//! The sink that writes messages to stdout.

use std::collections::VecDeque;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use fanpipe_format::{Encoder, Format};
use fanpipe_net::Watch;
use fanpipe_os::terminal::{stdout_reader_is_gone, unbuffered_stdout};
use fanpipe_os::wake;
use fanpipe_protocol::{Jobs, Load, Queue, Room, Verdict};

use crate::stage::{Feedback, Halt, Sink, SinkStatus, Stage};

/// The sink that writes to stdout. It uses a thread of its own, so that a blocked stdout holds up
/// nothing else.
pub struct Printer {
    mark: Load,
    held: Load,
    arrived: Queue,
    to_print: Sender<Jobs>,
    printed: Receiver<io::Result<Jobs>>,
    done: VecDeque<Jobs>,
}

impl Printer {
    /// Starts the thread. At most `mark` waits to be printed.
    pub fn start(format: Format, mark: Load) -> io::Result<Self> {
        let stdout = unbuffered_stdout()?;
        let mut encoder = Encoder::new(format, stdout.is_terminal());
        let mut out = BufWriter::with_capacity(64 * 1024, stdout);
        // Neither channel can grow beyond the high-water mark, because `room` counts what is in
        // both.
        let (to_print, queue) = mpsc::channel::<Jobs>();
        let (report, printed) = mpsc::channel();
        fanpipe_os::start_thread("printer", move || {
            for jobs in queue {
                let written = encoder.write_batch(&mut out, &jobs.batch).and_then(|()| out.flush());
                let _ = report.send(written.map(|()| jobs));
                wake();
            }
        })?;
        Ok(Self {
            mark,
            held: Load::ZERO,
            arrived: Queue::default(),
            to_print,
            printed,
            done: VecDeque::new(),
        })
    }
}

impl Stage for Printer {
    fn advance(&mut self, _now: Instant) -> Result<(), Halt> {
        // This is checked first, so that the lines which the reader got before it left are still
        // counted.
        let reader_gone = stdout_reader_is_gone();
        for written in self.printed.try_iter() {
            let jobs = written.map_err(Halt::from_stdout)?;
            self.held -= jobs.batch.load();
            self.done.push_back(jobs);
        }
        if reader_gone && self.done.is_empty() && self.held == Load::ZERO {
            return Err(Halt::ReaderGone);
        }
        Ok(())
    }

    fn transmit(&mut self, _now: Instant) -> Result<(), Halt> {
        for jobs in self.arrived.drain() {
            self.to_print.send(jobs)?;
        }
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.stdout_closing();
    }
}

impl Sink for Printer {
    fn room(&self) -> Room {
        Room::under(self.mark, self.held)
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.held += jobs.batch.load();
        self.arrived.push(jobs);
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        Some(Feedback::Outcome(self.done.pop_front()?.ended(Verdict::Done)))
    }

    fn status(&self) -> SinkStatus {
        SinkStatus { queued: self.held, mark: self.mark, ..SinkStatus::default() }
    }
}
