//! Cleans up after a process that is killed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Pid, Resource, getrlimit};

use crate::{Child, Command, Stdio, platform};

/// A shell that cleans up if this process dies without doing so, as by SIGKILL. It kills the
/// process groups in a table, and removes some files. Once it is dropped, it does neither.
pub struct Watchdog {
    shell: Child,
    /// It is a file and not a pipe, so that a change never wakes the shell.
    table: Arc<File>,
}

impl Watchdog {
    /// Its stdin is a pipe that only this process can write to, and its stdout is the table. It
    /// ignores the signals that a supervisor sends to every process ahead of SIGKILL, and the
    /// SIGHUP that an orphaned group with a stopped member gets.
    pub(crate) const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM
        read -r _
        while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&1
        for path; do rm -f -- "$path" || rmdir -- "$path"; done"#;

    /// `to_remove` are files and folders. A folder must come after the files in it.
    pub fn start(to_remove: &[&Path]) -> io::Result<Self> {
        let table = Arc::new(platform::anonymous_file()?);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", Self::SCRIPT, "sh"]).current_dir("/").own_group();
        for path in to_remove {
            command.arg(std::path::absolute(path)?);
        }
        command.env_clear();
        if let Some(path) = std::env::var_os("PATH") {
            command.env("PATH", path);
        }
        command.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null());
        Ok(Self { shell: Child::start(&mut command)?, table })
    }

    pub fn row(&self, number: u64) -> WatchdogRow {
        WatchdogRow { table: Arc::clone(&self.table), number }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.shell.kill();
    }
}

/// A place for one process group in a [`Watchdog`]'s table.
#[derive(Clone)]
pub struct WatchdogRow {
    table: Arc<File>,
    number: u64,
}

impl WatchdogRow {
    /// Fills or empties the row. It does not allocate, so a child may call it before its `exec`.
    pub fn set(&self, group: Option<Pid>) -> io::Result<()> {
        // The first newline keeps the number apart from the NUL bytes of rows never written.
        let mut text = *b"\n              \n";
        if let Some(group) = group {
            write!(&mut text[1..], "{}", group.as_raw_pid())?;
        }
        let offset = self.number * text.len() as u64;
        // A write beyond `ulimit -f` would raise a signal that kills such a child.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| offset >= limit) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.table.write_all_at(&text, offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_in_the_table_before_its_program_runs() {
        let watchdog = Watchdog::start(&[]).unwrap();
        let mut command = Command::new("true");
        let mut child = Child::start(command.own_session().watched_in(watchdog.row(1))).unwrap();
        let mut row = [0; 16];
        watchdog.table.read_exact_at(&mut row, 16).unwrap();
        assert_eq!(row.trim_ascii(), child.pid().as_raw_pid().to_string().as_bytes());
        child.wait().unwrap();
    }

    #[test]
    fn a_watchdog_removes_files_and_their_folder_once_its_pipe_closes() {
        let folder = std::env::temp_dir().join(format!("fanpipe test {:x}", crate::random_id()));
        let file = folder.join("file");
        std::fs::create_dir(&folder).and_then(|()| File::create(&file)).unwrap();
        Watchdog::start(&[&folder.join("missing"), &file, &folder]).unwrap().shell.wait().unwrap();
        assert!(!folder.exists());
    }
}
