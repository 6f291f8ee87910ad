//! One running command: its process group, its pipes and its time limit.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use fanpipe_protocol::worker::Slot;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

/// How long a process group has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// The process groups of all running commands.
#[derive(Default)]
pub struct Groups {
    running: Mutex<HashMap<Slot, Pid>>,
    /// The slots that may start no command. It is read-locked while one starts, so that none slips
    /// past `kill`.
    killed: RwLock<HashSet<Slot>>,
}

impl Groups {
    /// In a group of its own, a command is spared the terminal's Ctrl-C and can be ended whole.
    pub fn spawn(&self, slot: Slot, command: &mut Command) -> io::Result<Process<'_>> {
        let killed = self.killed.read().expect("no holder panics");
        if killed.contains(&slot) {
            return Err(ErrorKind::Interrupted.into());
        }
        let child = fanpipe_core::spawn(command.process_group(0))?;
        self.running.lock().expect("no holder panics").insert(slot, Pid::from_child(&child));
        Ok(Process { child, slot, groups: self })
    }

    pub fn reopen(&self, slot: Slot) {
        if self.killed.read().expect("no holder panics").contains(&slot) {
            self.killed.write().expect("no holder panics").remove(&slot);
        }
    }

    pub fn signal_all(&self, signal: Signal) {
        for &group in self.running.lock().expect("no holder panics").values() {
            let _ = kill_process_group(group, signal);
        }
    }

    pub fn kill(&self, slot: Slot) {
        self.killed.write().expect("no holder panics").insert(slot);
        if let Some(&group) = self.running.lock().expect("no holder panics").get(&slot) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

pub struct Process<'a> {
    child: Child,
    slot: Slot,
    groups: &'a Groups,
}

impl Process<'_> {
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
            wait_for_pipes(&pipes, deadline)?;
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
        if let Some(deadline) = deadline
            && !poll_until(deadline, || !matches!(self.child.try_wait(), Ok(None)))
        {
            return Err(ErrorKind::TimedOut.into());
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
        self.groups.running.lock().expect("no holder panics").remove(&self.slot);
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
