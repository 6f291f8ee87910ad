//! One running program: the requests that it has been sent, and what comes out of it.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::ops::Range;
use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanpipe_os::platform::widen_pipe;
use fanpipe_protocol::Jobs;
use fanpipe_protocol::worker::Slot;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::conversation::Conversation;
use super::lines::Lines;
use super::protocol;
use super::records::{Kind, Record, RecordReader};
use super::requests::Requests;
use crate::command::Runner;
use crate::command::fault::Fault;
use crate::command::running::RunningCommand;

/// Ids start at a random place in this range, so that a program's own JSON is never taken for an
/// answer. They all fit in a signed 32-bit integer.
const IDS: Range<u64> = 1_000_000_000..2_000_000_000;

/// A request or an answer of this size gets a wider pipe.
const LARGE: usize = 1 << 20;

pub struct Exchange<'a> {
    process: RunningCommand<'a>,
    pub requests: Requests,
    stdout: Option<PipeReader>,
    buffer: Vec<u8>,
    lines: Lines,
    /// It is there if the program speaks in records after its first line.
    records: Option<RecordReader>,
    takes_batches: bool,
    next_id: u64,
    pub state: Conversation,
}

impl<'a> Exchange<'a> {
    pub fn start(runner: &'a Runner, slot: Slot) -> Result<Self, Fault> {
        let (process, stdin, stdout) = runner.start_persistent(slot, |command| {
            let (input, (stdout, writer)) = (io::pipe()?, io::pipe()?);
            rustix::io::ioctl_fionbio(&input.1, true)?;
            rustix::io::ioctl_fionbio(&stdout, true)?;
            command.stdin(input.0.try_clone()?).stdout(writer);
            Ok((runner.groups.spawn(slot, command)?, input, stdout))
        })?;
        let (mut requests, setup) = (Requests::new(stdin), runner.programs.setup.clone());
        let records = setup.is_some().then(|| RecordReader::new(runner.max_size));
        let setup = setup.into_iter().flat_map(|it| Record::new(Kind::Setup, it).into_pieces());
        requests.send(setup).map_err(anyhow::Error::from)?;
        Ok(Self {
            process,
            requests,
            records,
            takes_batches: runner.programs.batch.is_some(),
            stdout: Some(stdout),
            buffer: vec![0; 64 * 1024],
            lines: Lines::new(runner.max_size),
            next_id: IDS.start + fanpipe_os::random_id() % (IDS.end - IDS.start),
            state: Conversation::default(),
        })
    }

    pub fn send(&mut self, mut jobs: Jobs) -> io::Result<()> {
        if jobs.batch.bytes().len() >= LARGE {
            self.requests.widen();
        }
        if self.records.is_some() {
            let request = Record::request(&jobs);
            self.state.unanswered.insert(jobs.id.position, jobs);
            return self.requests.send(request.into_pieces());
        }
        if self.next_id >= IDS.end {
            self.next_id = IDS.start;
        }
        let mut lines = Vec::new();
        while let Some(job) = jobs.take_first(1) {
            let has_more = self.takes_batches && !jobs.is_empty();
            protocol::write_request(&mut lines, self.next_id, job.batch.first(), has_more)?;
            self.state.unanswered.insert(self.next_id, job);
            self.next_id += 1;
        }
        self.requests.send([lines.into()])
    }

    /// Asks the program for the jobs that it has not started, if it can give them back.
    pub fn recall(&mut self) -> io::Result<()> {
        match self.records {
            _ if !self.state.gives_back() || self.state.count_unanswered() < 2 => Ok(()),
            Some(_) => self.requests.send(Record::new(Kind::Recall, Bytes::new()).into_pieces()),
            None => self.requests.send([protocol::RECALL.into()]),
        }
    }

    /// Takes back the jobs that the program has not read, last first. If there are any, its stdin
    /// is now closed. A program that gives jobs back has been asked for them long since.
    pub fn withdraw(&mut self) -> io::Result<Vec<Jobs>> {
        if self.state.gives_back() {
            return Ok(Vec::new());
        }
        let count = self.requests.withdraw()?;
        Ok((0..count).map_while(|_| Some(self.state.unanswered.pop_last()?.1)).collect())
    }

    /// Waits up to `limit` for something to happen. Returns whether the program is still there.
    pub fn advance(&mut self, limit: Duration) -> io::Result<bool> {
        let Some(stdout) = &self.stdout else { return Ok(false) };
        let mut watched = vec![PollFd::new(stdout, PollFlags::IN)];
        let stdin = self.requests.waiting_pipe();
        watched.extend(stdin.map(|stdin| PollFd::new(stdin, PollFlags::OUT)));
        let is_quiet =
            match rustix::event::poll(&mut watched, Timespec::try_from(limit).ok().as_ref()) {
                Err(rustix::io::Errno::INTR) => false,
                result => result? == 0,
            };
        self.requests.write()?;
        // A process that the program started may keep its stdout open after its death.
        let has_exited = is_quiet && self.process.has_exited();
        while self.read()? && has_exited {}
        Ok(self.stdout.is_some() && !has_exited)
    }

    /// Whether this much time has passed since `start`, not counting a suspension.
    pub fn has_taken(&self, time: Duration, start: Instant) -> bool {
        self.process.clock().saturating_duration_since(start) >= time
    }

    /// The time, on a clock that stands still while the program is suspended.
    pub fn clock(&self) -> Instant {
        self.process.clock()
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.has_exited()
    }

    /// Ends the program and all that it started. Returns its status if it had exited by itself.
    pub fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        self.process.end_after(grace)
    }

    /// Returns whether there was anything to read.
    fn read(&mut self) -> io::Result<bool> {
        let Some(stdout) = &mut self.stdout else { return Ok(false) };
        if let Some(records) = self.records.as_mut().filter(|_| self.state.greeting.is_some()) {
            match records.read(stdout) {
                Ok(record) => {
                    if record.body.len() >= LARGE {
                        widen_pipe(stdout.as_fd());
                    }
                    return self.state.handle_record(record).map(|()| true);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.stdout = None,
                Err(error) => return Err(error),
            }
            return Ok(false);
        }
        let length = match stdout.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            length => length?,
        };
        self.lines.push(&self.buffer[..length], |piece| self.state.handle_line(piece));
        if length == 0 {
            self.lines.finish(|piece| self.state.handle_line(piece));
            self.stdout = None;
        }
        Ok(length > 0)
    }
}
