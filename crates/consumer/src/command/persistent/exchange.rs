//! One running program: the requests that it has been sent, and what comes out of it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::ops::Range;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use fanpipe_protocol::Jobs;
use fanpipe_protocol::worker::Slot;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::lines::{Lines, Piece};
use super::protocol::{self, Line};
use super::requests::Requests;
use crate::command::Runner;
use crate::command::fault::Fault;
use crate::command::running::RunningCommand;

/// Ids start at a random place in this range, so that a program's own JSON is never taken for an
/// answer. They all fit in a signed 32-bit integer.
const IDS: Range<u64> = 1_000_000_000..2_000_000_000;

pub type Answer = (Jobs, Result<Vec<u8>, String>);

pub struct Exchange<'a> {
    process: RunningCommand<'a>,
    pub requests: Requests,
    stdout: Option<PipeReader>,
    buffer: Vec<u8>,
    lines: Lines,
    next_id: u64,
    pub state: State,
}

/// What the program has said so far.
#[derive(Default)]
pub struct State {
    /// The version in its first line.
    pub version: Option<u64>,
    pub unanswered: BTreeMap<u64, Jobs>,
    pub answers: Vec<Answer>,
    pub has_answered: bool,
    has_warned: bool,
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
        Ok(Self {
            process,
            requests: Requests::new(stdin),
            stdout: Some(stdout),
            buffer: vec![0; 64 * 1024],
            lines: Lines::new(runner.max_size),
            next_id: IDS.start + fanpipe_os::random_id() % (IDS.end - IDS.start),
            state: State::default(),
        })
    }

    pub fn send(&mut self, mut jobs: Jobs) -> io::Result<()> {
        if self.next_id >= IDS.end {
            self.next_id = IDS.start;
        }
        while let Some(job) = jobs.take_first(1) {
            self.requests.push(self.next_id, job.batch.first())?;
            self.state.unanswered.insert(self.next_id, job);
            self.next_id += 1;
        }
        self.requests.write()
    }

    /// Takes back the jobs that the program has not read, last first. If there are any, its stdin
    /// is now closed.
    pub fn withdraw(&mut self) -> io::Result<Vec<Jobs>> {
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
        let length = match stdout.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            length => length?,
        };
        self.lines.push(&self.buffer[..length], |piece| self.state.handle(piece));
        if length == 0 {
            self.lines.finish(|piece| self.state.handle(piece));
            self.stdout = None;
        }
        Ok(length > 0)
    }
}

impl State {
    fn handle(&mut self, piece: Piece<'_>) {
        let line = match piece {
            Piece::Line(line) => line,
            Piece::Oversize(ends) => return self.handle_oversize(ends),
        };
        match protocol::parse(line) {
            Line::Ready(version) if self.version.is_none() => return self.version = Some(version),
            Line::Answer { id, result, .. } if self.unanswered.contains_key(&id) => {
                return self.answer(id, result);
            }
            Line::Answer { id, is_explicit: true, .. } if !self.has_warned => {
                self.has_warned = true;
                log::warn!(
                    "the program answered id {id}, which no waiting request has; such lines go to stderr"
                );
            }
            Line::Other if !self.has_warned && self.seems_to_answer(line).is_some() => {
                self.has_warned = true;
                log::warn!("this line is not an answer, which is a JSON object with an integer id");
            }
            _ => {}
        }
        // A broken stderr does not make the job a failure.
        let _ = io::stderr().write_all(&[line, b"\n"].concat());
    }

    fn handle_oversize(&mut self, ends: &[u8]) {
        match self.seems_to_answer(ends) {
            Some(id) => self.answer(id, Err("its answer is over --max-size".into())),
            None => log::warn!("dropped a line from the program, as it is over --max-size"),
        }
    }

    /// The waiting request that a line which cannot be parsed is probably meant for.
    fn seems_to_answer(&self, text: &[u8]) -> Option<u64> {
        let has_result = text.contains_str("\"output\"") || text.contains_str("\"error\"");
        let mut ids = self.unanswered.keys().copied().take_while(|_| has_result);
        ids.find(|id| text.contains_str(id.to_string()))
    }

    fn answer(&mut self, id: u64, result: Result<Vec<u8>, String>) {
        self.answers.extend(self.unanswered.remove(&id).map(|job| (job, result)));
        self.has_answered = true;
    }
}
