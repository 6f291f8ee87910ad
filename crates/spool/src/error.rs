//! Classifies the errors of a spool, and words them for the user.

use std::path::Path;

use rusqlite::ErrorCode;

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    code_of(error) == Some(ErrorCode::DiskFull)
}

/// Whether trying again later may help.
pub fn is_transient(error: &anyhow::Error) -> bool {
    matches!(
        code_of(error),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::DatabaseBusy)
    )
}

/// Adds the spool's folder to an error and, if the spool is damaged, what to do about it.
pub fn explain(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    let is_damage =
        matches!(code_of(&error), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || error.is::<Damaged>();
    // An SQLite error repeats its text in its source, so the source is dropped.
    let cause = if code_of(&error).is_some() { anyhow::anyhow!("{error}") } else { error };
    let folder = folder.display();
    match is_damage {
        true => anyhow::anyhow!(
            "the spool {folder} is damaged: {cause:#}; restore it from a copy, or move it away to start an empty one"
        ),
        false => cause.context(format!("cannot use the spool {folder}")),
    }
}

/// Damage that fanpipe's own checks found, and SQLite did not. It holds the first affected job's
/// number.
#[derive(Debug, thiserror::Error)]
#[error("the jobs from number {0} on are missing, or not as they were stored")]
pub struct Damaged(pub u64);

fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}
