//! One running command: its process group, its pipes and its time limit.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use fanpipe_protocol::worker::Slot;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::groups::Groups;

/// How long a process group has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

pub struct Process<'a> {
    child: Child,
    slot: Slot,
    groups: &'a Groups,
    suspended_before: Duration,
}

impl<'a> Process<'a> {
    pub(super) fn new(child: Child, slot: Slot, groups: &'a Groups) -> Self {
        Self { child, slot, groups, suspended_before: groups.time_suspended() }
    }

    /// Makes a deadline later by the time for which the command has been suspended.
    fn postponed(&self, deadline: Instant) -> Instant {
        deadline + self.groups.time_suspended().saturating_sub(self.suspended_before)
    }

    /// The time, on a clock that stands still while the command is suspended.
    pub fn clock(&self) -> Instant {
        Instant::now() - self.groups.time_suspended().saturating_sub(self.suspended_before)
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Gives it `grace` to exit, and then ends its whole group. Returns its status if it had exited.
    pub fn end_after(&mut self, grace: Duration) -> Option<ExitStatus> {
        poll_until(Instant::now() + grace, || self.has_exited());
        let status = self.child.try_wait().ok().flatten();
        self.end_group();
        status
    }

    /// Feeds it `input` and copies out its stdout and stderr, as far as they are pipes, until it
    /// has ended. On any error, `TimedOut` among them, its whole group is ended first.
    pub fn finish(
        mut self,
        input: &[u8],
        outputs: [&mut dyn Write; 2],
        deadline: Option<Instant>,
    ) -> io::Result<ExitStatus> {
        let result = self.copy_pipes(input, outputs, deadline).and_then(|()| self.wait(deadline));
        if result.is_err() {
            self.end_group();
        }
        result
    }

    fn copy_pipes(
        &mut self,
        mut input: &[u8],
        mut outputs: [&mut dyn Write; 2],
        deadline: Option<Instant>,
    ) -> io::Result<()> {
        let child = &mut self.child;
        let mut pipes = [
            child.stdout.take().map(OwnedFd::from),
            child.stderr.take().map(OwnedFd::from),
            child.stdin.take().map(OwnedFd::from),
        ]
        .map(|pipe| pipe.map(File::from));
        pipes.iter().flatten().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        let mut buffer = Vec::new();
        while pipes.iter().any(Option::is_some) {
            wait_for_pipes(&pipes, deadline.map(|deadline| self.postponed(deadline)))?;
            let [readers @ .., writer] = &mut pipes;
            buffer.resize(32 * 1024, 0);
            for (reader, output) in readers.iter_mut().zip(&mut outputs) {
                match reader.as_mut().map(|pipe| pipe.read(&mut buffer)) {
                    Some(Ok(0)) => *reader = None,
                    Some(Ok(length)) => output.write_all(&buffer[..length])?,
                    Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                    _ => {}
                }
            }
            match writer.as_mut().map(|pipe| pipe.write(input)) {
                Some(Ok(length)) if length < input.len() => input = &input[length..],
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                // All is written, or the command does not care to read it.
                _ => *writer = None,
            }
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Option<Instant>) -> io::Result<ExitStatus> {
        while let Some(deadline) = deadline
            && !poll_until(self.postponed(deadline), || self.has_exited())
        {
            if self.postponed(deadline) <= Instant::now() {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        self.child.wait()
    }

    fn end_group(&mut self) {
        let group = Pid::from_child(&self.child);
        // A stopped process would not get to see its SIGTERM.
        let _ = kill_process_group(group, Signal::TERM)
            .and_then(|()| kill_process_group(group, Signal::CONT));
        let all_gone = poll_until(Instant::now() + GRACE, || {
            // Until it is reaped, the leader still counts as a member.
            let _ = self.child.try_wait();
            test_kill_process_group(group).is_err()
        });
        if !all_gone {
            let _ = kill_process_group(group, Signal::KILL);
        }
        // The leader may have left its group.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.groups.forget(self.slot);
    }
}

fn wait_for_pipes(pipes: &[Option<File>; 3], deadline: Option<Instant>) -> io::Result<()> {
    let left = match deadline {
        Some(deadline) => {
            Some(deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?)
        }
        None => None,
    };
    let mut watched: Vec<_> = pipes
        .iter()
        .zip([PollFlags::IN, PollFlags::IN, PollFlags::OUT])
        .filter_map(|(pipe, event)| Some(PollFd::new(pipe.as_ref()?, event)))
        .collect();
    match rustix::event::poll(
        &mut watched,
        left.and_then(|left| Timespec::try_from(left).ok()).as_ref(),
    ) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Checks `condition` at growing intervals until it holds or the deadline passes. This is needed
/// because the standard library cannot wait for a process with a time limit.
fn poll_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return false;
        };
        let pause =
            (start.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(50));
        std::thread::sleep(pause.min(left));
    }
    true
}
