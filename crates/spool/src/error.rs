//! Classifies the errors of a spool, and words them for the user.

use std::io;
use std::path::Path;

use anyhow::{anyhow, ensure};
use fanpipe_os::signals;
use fanpipe_os::terminal::is_out_of_space;
use rusqlite::ErrorCode;
use rustix::io::Errno;

use crate::wording::counted;

pub const DISK_FULL: &str = "the disk is full";

/// With less than this free, SQLite cannot even make its index of the write-ahead log.
const LEAST_FREE: u64 = 64 * 1024;

/// What counts as free on a disk of unknown size. Sums of it cannot overflow.
const PLENTY: u64 = 1 << 60;

/// Damage to the tables that fanpipe's own checks found, and SQLite did not.
#[derive(Debug, thiserror::Error)]
pub enum Damaged {
    #[error("the jobs from number {0} on are missing, or not as they were stored")]
    From(u64),
    #[error("a device found that part of it cannot be read or written")]
    Marked,
    #[error("{} failed the checksum and had to be left out", counted(*.0, .1))]
    Skipped(u64, &'static str),
}

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    code_of(error) == Some(ErrorCode::DiskFull) || error.downcast_ref().is_some_and(is_out_of_space)
}

/// Whether trying again later may help.
pub fn is_transient(error: &anyhow::Error) -> bool {
    is_disk_full(error)
        || matches!(code_of(error), Some(ErrorCode::SystemIoFailure | ErrorCode::DatabaseBusy))
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase};
    use rusqlite::Error::{IntegralValueOutOfRange, InvalidColumnType, QueryReturnedNoRows};

    error.is::<Damaged>()
        || matches!(code_of(error), Some(DatabaseCorrupt | NotADatabase | ConstraintViolation))
        || matches!(
            error.downcast_ref(),
            Some(IntegralValueOutOfRange(..) | InvalidColumnType(..) | QueryReturnedNoRows)
        )
}

/// Words the error's cause. SQLite reports a full disk in several ways, most of them vague.
pub fn cause(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    let is_vague =
        matches!(code_of(&error), Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen));
    let has_no_space = || free_space(folder).is_ok_and(|free| free < LEAST_FREE);
    match code_of(&error) {
        _ if is_disk_full(&error) || (is_vague && has_no_space()) => anyhow!(DISK_FULL),
        // An SQLite error repeats its text in its source, so the source is dropped.
        Some(_) => anyhow!("{error}"),
        None => error,
    }
}

/// Adds the spool's folder to an error and, if the spool is damaged, what to do about it.
pub fn explain(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    let (is_damage, cause, folder) = (is_damage(&error), cause(error, folder), folder.display());
    match is_damage {
        true => anyhow!(
            "the spool {folder} is damaged: {cause:#}; with its device stopped, `fanpipe spool repair` saves all that is intact"
        ),
        false => cause.context(format!("cannot use the spool {folder}")),
    }
}

/// Lets Ctrl-C end a long command between two of its steps.
pub fn check_for_signal() -> anyhow::Result<()> {
    ensure!(signals::received() == 0, "stopped by a signal");
    Ok(())
}

/// The bytes that are free on the folder's disk. If it does not tell, only a write can find out.
pub fn free_space(folder: &Path) -> io::Result<u64> {
    match rustix::fs::statvfs(folder) {
        Ok(disk) => Ok(free_bytes(disk.f_blocks, disk.f_bavail, disk.f_frsize)),
        Err(Errno::NOSYS | Errno::NOTSUP | Errno::OVERFLOW) => Ok(PLENTY),
        Err(error) => Err(error.into()),
    }
}

/// Some file systems, such as ramfs and many that use FUSE, report zeros for their size.
fn free_bytes(blocks: u64, free_blocks: u64, block_size: u64) -> u64 {
    match blocks == 0 || block_size == 0 {
        true => PLENTY,
        false => free_blocks.saturating_mul(block_size).min(PLENTY),
    }
}

pub fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_size_is_not_zero() {
        assert_eq!([free_bytes(100, 0, 4096), free_bytes(100, 2, 4096)], [0, 8192]);
        for (blocks, free, size) in [(0, 0, 4096), (100, 50, 0), (u64::MAX, u64::MAX, 4096)] {
            assert_eq!(free_bytes(blocks, free, size), PLENTY);
        }
    }

    #[test]
    fn a_quota_is_a_full_disk() {
        for errno in [Errno::NOSPC, Errno::DQUOT, Errno::FBIG] {
            assert!(is_disk_full(&io::Error::from(errno).into()));
        }
        assert!(!is_disk_full(&io::Error::from(Errno::IO).into()));
    }
}
