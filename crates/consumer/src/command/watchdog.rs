//! Ends the running commands if this process dies without doing so, as by SIGKILL.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use fanpipe_protocol::worker::Slot;
use rustix::process::Pid;

/// Its stdin is a pipe that only this process can write to, and its stdout is the table. It ignores
/// the signals that a supervisor sends to every process ahead of SIGKILL.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM
    read -r _
    while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&1"#;

/// A shell that sleeps until this process is gone, and then kills the process groups in a table.
/// The table is a file with a row for each slot, so that a job never wakes the shell.
pub struct Watchdog {
    shell: Child,
    table: File,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let table = fanpipe_os::platform::anonymous_file()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
        command.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null());
        Ok(Self { shell: fanpipe_os::platform::spawn(&mut command)?, table })
    }

    /// Notes which group runs in a slot, if any.
    pub fn record(&self, slot: Slot, group: Option<Pid>) {
        // The first newline keeps the number apart from the NUL bytes of rows never written.
        let group = group.map(|group| group.as_raw_pid().to_string()).unwrap_or_default();
        let row = format!("\n{group:14}\n");
        if let Err(error) = self.table.write_all_at(row.as_bytes(), slot * row.len() as u64) {
            log::warn!("cannot tell the watchdog about slot {slot}: {error}");
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}
