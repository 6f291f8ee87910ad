//! Puts the new database in the place of the damaged one, in steps that a kill may interrupt.
//!
//! The new file is written as `DRAFT`, and is renamed to `READY` once it is complete and synced.
//! From then on the damaged files may have been moved, so the next repair only finishes the swap.
//! Throughout, the mark in the lock file keeps devices and commands away.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::store::database::{FILE, WAL_FILE};
use crate::store::unsaved;

pub const DRAFT: &str = "repair.draft";
pub const READY: &str = "repair.ready";
const WAL_INDEX: &str = "spool.sqlite-shm";

pub fn declare_ready(folder: &Path) -> io::Result<()> {
    File::open(folder.join(DRAFT))?.sync_all()?;
    rename(folder, DRAFT, READY)
}

/// Returns where the damaged file is now, unless there was none to move.
pub fn finish(folder: &Path) -> io::Result<Option<PathBuf>> {
    let exists = |name: &str| folder.join(name).symlink_metadata().is_ok();
    // The log moves first, so a name that has only a log is that of an interrupted swap.
    let is_free =
        |name: &String| !(exists(name) || exists(WAL_FILE) && exists(&format!("{name}-wal")));
    let name = (1..).map(|number| format!("damaged-{number}.sqlite")).find(is_free);
    let name = name.unwrap_or_default();

    ignore_missing(fs::remove_file(folder.join(WAL_INDEX)))?;
    ignore_missing(rename(folder, WAL_FILE, &format!("{name}-wal")))?;
    ignore_missing(rename(folder, FILE, &name))?;
    discard_unsaved(folder)?;
    rename(folder, READY, FILE)?;
    Ok(exists(&name).then(|| folder.join(name)))
}

/// Deletes what an earlier repair has left.
pub fn discard(folder: &Path) -> io::Result<()> {
    [DRAFT, READY].iter().try_for_each(|name| ignore_missing(fs::remove_file(folder.join(name))))
}

pub fn discard_unsaved(folder: &Path) -> io::Result<()> {
    ignore_missing(fs::remove_file(folder.join(unsaved::FILE)))
}

/// The folder is synced so that a power cut cannot change the order of the steps.
fn rename(folder: &Path, from: &str, to: &str) -> io::Result<()> {
    fs::rename(folder.join(from), folder.join(to))?;
    File::open(folder)?.sync_all()
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
