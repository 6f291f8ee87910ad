//! The lock file, which a device holds while it runs.
//!
//! It also has two lines of text, for what must not depend on the database. The first is the next
//! job's number as of a recent synced commit. That detects lost jobs, since SQLite mistakes a
//! damaged write-ahead log for one that a crash cut short, and silently drops the commits in it.
//! The second is the word `damaged`, from when damage is met until `repair` has finished.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::bail;

const FILE: &str = "device.lock";
const NUMBER_WIDTH: usize = 20;
const DAMAGED: &str = "damaged";

/// A device that is exiting may still hold the lock, so one refusal proves nothing.
const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(10);

/// How long a device waits for a command that is migrating the spool.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Lock(File);

impl Lock {
    pub fn take(folder: &Path) -> anyhow::Result<Self> {
        let (file, deadline) = (open(folder)?, Instant::now() + MIGRATION_TIMEOUT);
        let mut refusals = 0;
        while refusals < TRIES && Instant::now() < deadline {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
            refusals += u32::from(is_held(folder));
        }
        bail!("another device is using it; give each device a folder of its own")
    }

    /// Records that all jobs before number `next` have been synced.
    pub fn record_synced(&self, next: u64) {
        // An error is ignored, because the jobs are safe and only the checks are weakened.
        let _ = self.0.write_all_at(format!("{next:NUMBER_WIDTH$}\n").as_bytes(), 0);
    }

    /// Adds or removes the second line, and syncs the change.
    pub fn set_mark(&self, folder: &Path, is_damaged: bool) -> io::Result<()> {
        if is_damaged == is_marked_damaged(folder) {
            return Ok(());
        }
        let mark = if is_damaged { format!("{DAMAGED}\n") } else { String::new() };
        let text = format!("{:NUMBER_WIDTH$}\n{mark}", last_synced(folder));
        self.0.write_all_at(text.as_bytes(), 0)?;
        self.0.set_len(text.len() as u64)?;
        self.0.sync_all()
    }
}

/// Whether a device is using the spool.
pub fn is_held(folder: &Path) -> bool {
    File::open(folder.join(FILE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Keeps devices from starting until the file is dropped, or returns `None` if one is running. The
/// lock is shared, so that other commands do not take its holder for a device.
pub fn keep_devices_out(folder: &Path) -> io::Result<Option<File>> {
    let file = open(folder)?;
    match file.try_lock_shared() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The number that `record_synced` wrote, or 0 if there is none.
pub fn last_synced(folder: &Path) -> u64 {
    line(folder, 0).and_then(|line| line.trim().parse().ok()).unwrap_or(0)
}

pub fn is_marked_damaged(folder: &Path) -> bool {
    line(folder, 1).as_deref() == Some(DAMAGED)
}

fn open(folder: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(folder.join(FILE))
}

fn line(folder: &Path, index: usize) -> Option<String> {
    fs::read_to_string(folder.join(FILE)).ok()?.lines().nth(index).map(String::from)
}
