//! The process groups of all running commands.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use fanpipe_protocol::worker::Slot;
use rustix::process::{Pid, Signal, kill_process_group};

use super::process::Process;
use super::suspension::Suspension;
use super::watchdog::Watchdog;

pub struct Groups {
    running: Mutex<HashMap<Slot, Pid>>,
    /// The slots that may start no command. It is read-locked while one starts, so that none slips
    /// past `kill` or `set_suspended`.
    killed: RwLock<HashSet<Slot>>,
    suspension: Suspension,
    watchdog: Option<Watchdog>,
}

impl Default for Groups {
    fn default() -> Self {
        // A container may have no shell, and commands can still run there.
        let watchdog = Watchdog::start().inspect_err(|error| {
            log::warn!(
                "cannot start /bin/sh as a watchdog, so commands will run on if this worker is \
                 killed: {error}"
            );
        });
        Self {
            running: Mutex::default(),
            killed: RwLock::default(),
            suspension: Suspension::default(),
            watchdog: watchdog.ok(),
        }
    }
}

impl Groups {
    /// In a group of its own, a command is spared the terminal's Ctrl-C and can be ended whole.
    pub fn spawn(&self, slot: Slot, command: &mut Command) -> io::Result<Process<'_>> {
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
        let child = fanpipe_os::platform::spawn(command.process_group(0))?;
        let group = Pid::from_child(&child);
        self.watchdog.iter().for_each(|watchdog| watchdog.record(slot, Some(group)));
        self.running.lock().expect("no holder panics").insert(slot, group);
        Ok(Process::new(child, slot, self))
    }

    /// The slot's command has ended. What it left running is no longer ours to signal.
    pub(super) fn forget(&self, slot: Slot) {
        self.watchdog.iter().for_each(|watchdog| watchdog.record(slot, None));
        self.running.lock().expect("no holder panics").remove(&slot);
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
        for &group in self.running.lock().expect("no holder panics").values() {
            let _ = kill_process_group(group, signal);
        }
    }

    pub fn time_suspended(&self) -> Duration {
        self.suspension.total()
    }

    pub fn kill(&self, slot: Slot) {
        self.killed.write().expect("no holder panics").insert(slot);
        if let Some(&group) = self.running.lock().expect("no holder panics").get(&slot) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
