//! Ends the commands that want the terminal, as `ssh` does to ask for a passphrase.
//!
//! A command is not in the terminal's foreground, so the system stops it when it reads the terminal
//! or changes its settings, and nothing would ever continue it. One thread looks for such commands,
//! which keeps the check out of the way of each job's start and end.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Mutex, Weak};
use std::time::{Duration, Instant};

use fanpipe_os::start_thread;
use fanpipe_os::terminal::{TerminalStop, find_terminal_stops, has_terminal};
use fanpipe_protocol::worker::Slot;
use rustix::process::{Pid, Signal, kill_process_group};

const INTERVAL: Duration = Duration::from_millis(100);

/// A search of all processes costs more, so only one in this many looks makes it.
const LOOKS_PER_SEARCH: u64 = 10;

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

pub type GroupTable = Mutex<HashMap<Slot, Group>>;

/// The process group of a running command.
pub struct Group {
    pub id: Pid,
    /// The signal with which the terminal stopped it, and when that was seen.
    stop: Option<(i32, Instant)>,
}

impl Group {
    pub fn new(id: Pid) -> Self {
        Self { id, stop: None }
    }

    /// The status that `wait` gives for a stopped process, if the terminal has stopped this command.
    pub fn terminal_stop(&self) -> Option<ExitStatus> {
        self.stop.map(|(signal, _)| ExitStatus::from_raw((signal << 8) | 0x7f))
    }

    fn end(&mut self, stop: &TerminalStop) {
        if stop.group != self.id {
            // Nothing else knows of that group, so it gets no second chance.
            let _ = kill_process_group(stop.group, Signal::KILL);
        }
        if self.stop.is_none() {
            self.stop = Some((stop.signal, Instant::now()));
            // A stopped process would not get to see its SIGTERM.
            let _ = kill_process_group(self.id, Signal::TERM)
                .and_then(|()| kill_process_group(self.id, Signal::CONT));
        }
    }
}

/// Watches the commands in `table` for as long as that exists.
pub fn watch(table: Weak<GroupTable>) -> io::Result<()> {
    if has_terminal() {
        start_thread("prompts", move || {
            for count in 1_u64.. {
                std::thread::sleep(INTERVAL);
                let Some(table) = table.upgrade() else { break };
                look(&table, count % LOOKS_PER_SEARCH == 0);
            }
        })?;
    }
    Ok(())
}

fn look(table: &GroupTable, is_thorough: bool) {
    let lock = || table.lock().expect("no holder panics");
    let jobs: Vec<_> = lock().values().map(|group| group.id).collect();
    let stops = find_terminal_stops(&jobs, is_thorough && !jobs.is_empty());
    for group in lock().values_mut() {
        let id = group.id;
        stops.iter().filter(|stop| stop.job == id).for_each(|stop| group.end(stop));
        if group.stop.is_some_and(|(_, seen)| seen.elapsed() >= GRACE) {
            let _ = kill_process_group(id, Signal::KILL);
        }
    }
}
