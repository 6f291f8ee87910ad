//! Removes what a run or a worker has left on disk, however that process ends.
//!
//! The *cleaner* is a child process, `fanpipe worker --clean`. It is told of each path before that
//! is made, and again once it has been removed. When its stdin ends, it removes the rest.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ChildStdin;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use fanpipe_os::{Child, Command, Stdio};

/// Commands that are being killed at the same time may still add a file, so a removal that fails is
/// tried this often.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(50);
/// In place of a `Removal`, this says that a path is no longer the cleaner's business.
const FORGET: u8 = b'-';

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Removal {
    /// A file, or a folder with all that is in it.
    Whole = b'w',
    /// A file, or a folder if it is empty.
    Alone = b'a',
}

/// The pipe to the cleaner. Each message is a byte and a path, and ends with a NUL.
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

    pub fn add(&self, path: &Path, removal: Removal) {
        self.tell(removal as u8, path);
    }

    /// Removes a path now, and returns whether it has gone. If not, the cleaner tries again.
    pub fn remove(&self, path: &Path, removal: Removal) -> bool {
        remove(path, removal).inspect(|()| self.tell(FORGET, path)).is_ok()
    }

    fn tell(&self, code: u8, path: &Path) {
        let told = std::path::absolute(path).and_then(|path| {
            let message = [&[code], path.as_os_str().as_bytes(), b"\0"].concat();
            self.0.lock().expect("no holder panics").write_all(&message)
        });
        if let Err(error) = told {
            log::debug!("cannot tell the cleaner about {path:?}: {error}");
        }
    }
}

/// The cleaner's whole work.
pub fn clean_up_at_end_of_stdin() {
    let (mut stdin, mut message, mut left) = (io::stdin().lock(), Vec::new(), BTreeMap::new());
    // A message that was cut short could name a folder of the user's, so it must have its NUL.
    while stdin.read_until(0, &mut message).is_ok()
        && let [code, path @ .., 0] = &message[..]
    {
        let path = PathBuf::from(OsStr::from_bytes(path));
        match [Removal::Whole, Removal::Alone].into_iter().find(|&it| it as u8 == *code) {
            Some(removal) => left.insert(path, removal),
            None => left.remove(&path),
        };
        message.clear();
    }
    let modes = Vec::from_iter(left.keys().filter_map(|path| Some((path, unlock(path)?))));
    for (path, &removal) in left.iter().rev() {
        let mut result = remove(path, removal);
        for _ in 1..TRIES {
            if result.is_err() && removal == Removal::Whole {
                std::thread::sleep(PAUSE);
                result = remove(path, removal);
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
