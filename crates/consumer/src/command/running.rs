//! The commands that are running, each in a process group of its own.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, RwLock};
use std::time::{Duration, Instant};

use fanpipe_os::{Child, Command, Watchdog};
use fanpipe_protocol::Stream;
use fanpipe_protocol::worker::Slot;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, kill_process_group};

use super::capture::Capture;
use super::prompts::{self, Group, GroupTable};

/// A process that has left its command's group can keep the pipes open. So a slot looks this often
/// whether its command has been told to end.
const KILL_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// The process groups of all running commands, through which any thread can kill or suspend them.
pub struct Groups {
    running: Arc<GroupTable>,
    /// The slots that may start no command. It is read-locked while one starts, so that none slips
    /// past `kill` or `set_suspended`.
    killed: RwLock<HashSet<Slot>>,
    suspension: Suspension,
    watchdog: Option<Watchdog>,
}

impl Default for Groups {
    fn default() -> Self {
        // A container may have no shell, and commands can still run there.
        let watchdog = Watchdog::start(&[]).inspect_err(|error| {
            log::warn!(
                "cannot start /bin/sh as a watchdog, so commands will run on if this worker is \
                 killed: {error}"
            );
        });
        let running = Arc::default();
        if let Err(error) = prompts::watch(Arc::downgrade(&running)) {
            log::warn!("a command that wants the terminal will wait for ever: {error}");
        }
        Self {
            running,
            killed: RwLock::default(),
            suspension: Suspension::default(),
            watchdog: watchdog.ok(),
        }
    }
}

impl Groups {
    /// In a group of its own, a command is spared the terminal's Ctrl-C and can be ended whole.
    pub fn spawn(&self, slot: Slot, command: &mut Command) -> io::Result<RunningCommand<'_>> {
        let killed = loop {
            let killed = self.killed.read().expect("no holder panics");
            if !self.suspension.is_active() {
                break killed;
            }
            drop(killed);
            self.suspension.wait_for_end();
        };
        if killed.contains(&slot) {
            return Err(ErrorKind::Interrupted.into());
        }
        if let Some(watchdog) = &self.watchdog {
            command.watched_in(watchdog.row(slot));
        }
        let child = Child::start(command.own_group()).inspect_err(|_| self.forget(slot))?;
        let group = child.pid();
        self.tell_watchdog(slot, Some(group));
        self.running.lock().expect("no holder panics").insert(slot, Group::new(group));
        Ok(RunningCommand { child, slot, groups: self, suspended_before: self.suspension.total() })
    }

    /// The slot's command has ended. What it left running is no longer ours to signal.
    fn forget(&self, slot: Slot) {
        self.tell_watchdog(slot, None);
        self.running.lock().expect("no holder panics").remove(&slot);
    }

    fn tell_watchdog(&self, slot: Slot, group: Option<Pid>) {
        if let Some(Err(error)) = self.watchdog.as_ref().map(|it| it.row(slot).set(group)) {
            log::warn!("cannot tell the watchdog about slot {slot}: {error}");
        }
    }

    pub fn is_killed(&self, slot: Slot) -> bool {
        self.killed.read().expect("no holder panics").contains(&slot)
    }

    /// Lets a slot that was killed start commands again.
    pub fn reopen(&self, slot: Slot) {
        if self.is_killed(slot) {
            self.killed.write().expect("no holder panics").remove(&slot);
        }
    }

    /// Stops or continues every command. None starts in between.
    pub fn set_suspended(&self, is_suspended: bool) {
        let _none_starting = self.killed.write().expect("no holder panics");
        self.suspension.set(is_suspended);
        let signal = if is_suspended { Signal::STOP } else { Signal::CONT };
        for group in self.running.lock().expect("no holder panics").values() {
            let _ = kill_process_group(group.id, signal);
        }
    }

    /// Ends the slot's command as a timeout would.
    pub fn terminate(&self, slot: Slot) {
        if !self.killed.write().expect("no holder panics").insert(slot) {
            return;
        }
        let running = self.running.lock().expect("no holder panics");
        let Some(id) = running.get(&slot).map(|group| group.id) else { return };
        Child::ask_group_to_end(id);
        // The slot's own thread may be blocked until the command has ended.
        let running = Arc::clone(&self.running);
        let kill_later = move || {
            std::thread::sleep(Child::GRACE);
            let running = running.lock().expect("no holder panics");
            if running.get(&slot).is_some_and(|group| group.id == id) {
                let _ = kill_process_group(id, Signal::KILL);
            }
        };
        if fanpipe_os::start_thread("terminate", kill_later).is_err() {
            let _ = kill_process_group(id, Signal::KILL);
        }
    }

    pub fn kill(&self, slot: Slot) {
        self.killed.write().expect("no holder panics").insert(slot);
        if let Some(group) = self.running.lock().expect("no holder panics").get(&slot) {
            let _ = kill_process_group(group.id, Signal::KILL);
        }
    }
}

/// The command that runs in a slot: its pipes and its time limit.
pub struct RunningCommand<'a> {
    child: Child,
    slot: Slot,
    groups: &'a Groups,
    suspended_before: Duration,
}

impl RunningCommand<'_> {
    /// Makes a deadline later by the time for which the command has been suspended.
    fn postponed(&self, deadline: Instant) -> Instant {
        deadline + self.groups.suspension.total().saturating_sub(self.suspended_before)
    }

    /// The time, on a clock that stands still while the command is suspended.
    pub fn clock(&self) -> Instant {
        Instant::now() - self.groups.suspension.total().saturating_sub(self.suspended_before)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.has_exited()
    }

    /// Gives it `grace` to exit, and then ends its whole group. Returns its status if it had exited.
    pub fn end_after(&mut self, grace: Duration) -> Option<ExitStatus> {
        self.child.wait_until(Instant::now() + grace);
        let status = self.child.try_wait().ok().flatten();
        self.child.end_group();
        self.terminal_stop().or(status)
    }

    /// Feeds it `input` and copies out its stdout and stderr, as far as they are pipes, until it
    /// has ended. On any error, `TimedOut` among them, its whole group is ended first.
    pub fn finish(
        mut self,
        input: &[u8],
        capture: &mut Capture<'_>,
        deadline: Option<Instant>,
    ) -> io::Result<ExitStatus> {
        let copied = self.copy_pipes(input, capture, deadline);
        let result = copied.and_then(|()| self.wait(deadline.map(|due| due + capture.stalled())));
        // It has not done its job, even if it has exited 0 on the signal.
        if self.groups.is_killed(self.slot) {
            self.child.await_group();
            return Err(io::Error::other("it was told to end"));
        }
        let stop = self.terminal_stop();
        if result.is_err() || stop.is_some() {
            self.child.end_group();
        }
        stop.map_or(result, Ok)
    }

    /// If it was ended for using the terminal, this takes the place of its own status.
    fn terminal_stop(&self) -> Option<ExitStatus> {
        self.groups.running.lock().expect("no holder panics").get(&self.slot)?.terminal_stop()
    }

    fn copy_pipes(
        &mut self,
        mut input: &[u8],
        capture: &mut Capture<'_>,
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
        while pipes.iter().any(Option::is_some) {
            let deadline = deadline.map(|deadline| self.postponed(deadline) + capture.stalled());
            let next_check = Instant::now() + KILL_CHECK_INTERVAL;
            wait_for_pipes(
                &pipes,
                deadline.into_iter().chain(capture.send_at()).fold(next_check, Instant::min),
            )?;
            // A command that is cleaning up may still print.
            if self.groups.is_killed(self.slot) && self.child.has_exited() {
                return Err(ErrorKind::Interrupted.into());
            }
            let [readers @ .., writer] = &mut pipes;
            // This comes before a read, which may stall and so put the deadline off.
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            for (reader, stream) in readers.iter_mut().zip(Stream::BOTH) {
                match reader.as_ref().map(|pipe| capture.read(stream, pipe)) {
                    Some(Ok(0)) => *reader = None,
                    Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                    _ => {}
                }
            }
            if is_late {
                return Err(ErrorKind::TimedOut.into());
            }
            if capture.send_at().is_some_and(|due| Instant::now() >= due) {
                capture.send_pending();
            }
            match writer.as_mut().map(|pipe| pipe.write(input)) {
                Some(Ok(length)) if length < input.len() => input = &input[length..],
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                // All is written, or the command does not care to read it.
                _ => *writer = None,
            }
        }
        // A script that has redirected its streams may run on for long.
        if capture.send_at().is_some_and(|due| !self.child.wait_until(due)) {
            capture.send_pending();
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Option<Instant>) -> io::Result<ExitStatus> {
        while let Some(deadline) = deadline
            && !self.child.wait_until(self.postponed(deadline))
        {
            if self.postponed(deadline) <= Instant::now() {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        self.child.wait()
    }
}

impl Drop for RunningCommand<'_> {
    fn drop(&mut self) {
        self.groups.forget(self.slot);
    }
}

/// Returns when a pipe is ready, or at the deadline.
fn wait_for_pipes(pipes: &[Option<File>; 3], deadline: Instant) -> io::Result<()> {
    let left = deadline.saturating_duration_since(Instant::now());
    let mut watched: Vec<_> = pipes
        .iter()
        .zip([PollFlags::IN, PollFlags::IN, PollFlags::OUT])
        .filter_map(|(pipe, event)| Some(PollFd::new(pipe.as_ref()?, event)))
        .collect();
    match rustix::event::poll(&mut watched, Timespec::try_from(left).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether the commands are suspended, and for how long they have been.
#[derive(Default)]
struct Suspension {
    state: Mutex<SuspendedTime>,
    changed: Condvar,
}

#[derive(Default)]
struct SuspendedTime {
    since: Option<Instant>,
    earlier: Duration,
}

impl Suspension {
    fn set(&self, is_suspended: bool) {
        let mut state = self.state();
        let elapsed = state.since.map_or(Duration::ZERO, |since| since.elapsed());
        *state = SuspendedTime {
            since: is_suspended.then(Instant::now),
            earlier: state.earlier + elapsed,
        };
        self.changed.notify_all();
    }

    fn is_active(&self) -> bool {
        self.state().since.is_some()
    }

    fn wait_for_end(&self) {
        drop(self.changed.wait_while(self.state(), |state| state.since.is_some()));
    }

    /// All the time spent suspended so far.
    fn total(&self) -> Duration {
        let state = self.state();
        state.earlier + state.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn state(&self) -> MutexGuard<'_, SuspendedTime> {
        self.state.lock().expect("no holder panics")
    }
}
