//! Removes what a run or a worker has left on disk, however that process ends.
//!
//! The *cleaner* is a child process, `fanpipe worker --clean`. It is told of each path before that
//! is made, and again once it has been removed. When its stdin ends, it removes the rest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ChildStdin;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use fanpipe_os::{Child, Command, Stdio};
use serde::{Deserialize, Serialize};

use super::lease::Lease;

/// Commands that are being killed at the same time may still add a file, so a removal that fails is
/// tried this often.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(50);
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Removal {
    /// A file, or a folder with all that is in it.
    Whole,
    /// A file, or a folder if it is empty.
    Alone,
}

/// How a path is removed, and the lease that this depends on, if any.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cleanup {
    pub removal: Removal,
    pub lease: Option<Lease>,
}

impl Cleanup {
    pub fn run(&self, path: &Path) -> io::Result<()> {
        match &self.lease {
            Some(lease) => lease.end(path, self.removal),
            None => remove(path, self.removal),
        }
    }
}

impl From<Removal> for Cleanup {
    fn from(removal: Removal) -> Self {
        Self { removal, lease: None }
    }
}

/// It travels as a line of JSON. Without a cleanup, the path is no longer the cleaner's business.
type Message = (OsString, Option<Cleanup>);

/// The pipe to the cleaner.
pub struct Cleaner(Mutex<ChildStdin>);

impl Cleaner {
    /// It shares this process's stdout, so that whoever waits for the end of that, as sshd does,
    /// waits for the cleaning too.
    pub fn start() -> anyhow::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' HUP INT QUIT TERM; exec "$0" worker --clean"#]);
        command.arg(std::env::current_exe()?).current_dir("/").own_group().stdin(Stdio::piped());
        let child = Child::start(&mut command).context("cannot start /bin/sh")?;
        Ok(Self(Mutex::new(child.stdin.expect("it is a pipe"))))
    }

    pub fn add(&self, path: &Path, cleanup: impl Into<Cleanup>) {
        self.tell(path, Some(cleanup.into()));
    }

    /// Removes a path now. If that fails, the cleaner tries again.
    pub fn remove(&self, path: &Path, cleanup: impl Into<Cleanup>) {
        if cleanup.into().run(path).is_ok() {
            self.tell(path, None);
        }
    }

    fn tell(&self, path: &Path, cleanup: Option<Cleanup>) {
        let told = std::path::absolute(path).and_then(|path| {
            let mut message = serde_json::to_vec::<Message>(&(path.into(), cleanup))?;
            message.push(b'\n');
            self.0.lock().expect("no holder panics").write_all(&message)
        });
        if let Err(error) = told {
            log::debug!("cannot tell the cleaner about {path:?}: {error}");
        }
    }
}

/// The cleaner's whole work.
pub fn clean_up_at_end_of_stdin() {
    let mut left = BTreeMap::new();
    let lines = io::stdin().lock().lines();
    for (path, cleanup) in lines.map_while(|it| serde_json::from_str::<Message>(&it.ok()?).ok()) {
        match cleanup {
            Some(cleanup) => left.insert(PathBuf::from(path), cleanup),
            None => left.remove(Path::new(&path)),
        };
    }
    let modes = Vec::from_iter(left.keys().filter_map(|path| Some((path, unlock(path)?))));
    for (path, cleanup) in left.iter().rev() {
        let (mut result, removal) = (cleanup.run(path), cleanup.removal);
        for _ in 1..TRIES {
            if result.is_err() && removal == Removal::Whole {
                std::thread::sleep(PAUSE);
                result = cleanup.run(path);
            }
        }
        if let Some(error) = result.err().filter(|_| removal == Removal::Whole) {
            let _ = writeln!(io::stderr(), "warning: cannot remove {path:?}: {error}");
        }
    }
    modes.into_iter().rev().for_each(|(path, mode)| drop(fs::set_permissions(path, mode)));
}

/// Lets the owner empty a folder that is read-only, and returns the permissions that it had.
pub fn unlock(path: &Path) -> Option<Permissions> {
    let before = path.symlink_metadata().ok().filter(fs::Metadata::is_dir)?.permissions();
    let mode = before.mode() | 0o700;
    (mode != before.mode() && fs::set_permissions(path, Permissions::from_mode(mode)).is_ok())
        .then_some(before)
}

/// A path that is not there counts as removed. No link is followed.
pub fn remove(path: &Path, removal: Removal) -> io::Result<()> {
    let removed = path.symlink_metadata().and_then(|found| match (found.is_dir(), removal) {
        (false, _) => fs::remove_file(path),
        (true, Removal::Alone) => fs::remove_dir(path),
        (true, Removal::Whole) => fs::remove_dir_all(path).or_else(|_| {
            unlock_all(path);
            fs::remove_dir_all(path)
        }),
    });
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn unlock_all(path: &Path) {
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        unlock(&folder);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
}
