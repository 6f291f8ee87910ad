//! `wait`, which returns when a submission has no unfinished job.

use std::time::{Duration, Instant};

use anyhow::ensure;

use super::{IsWell, check_for_signal, shortfall};
use crate::error::Damaged;
use crate::store::submissions::{self, Submission};
use crate::store::{Store, lock};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Quick workers can finish the last job a moment before its producer has said that it is the last.
const COMPLETION_GRACE: Duration = Duration::from_secs(2);

pub fn wait(store: &Store, run: u64) -> anyhow::Result<IsWell> {
    let (mut last_change, mut stored, mut had_device) = (Instant::now(), 0, true);
    loop {
        let found = submissions::get(&store.database.connection, run)?;
        let Some(submission) = found.filter(|submission| submission.stored > 0) else {
            log::warn!("the submission has been deleted");
            return Ok(false);
        };
        if std::mem::replace(&mut stored, submission.stored) != stored {
            last_change = Instant::now();
        }
        let may_grow = submission.is_incomplete() && last_change.elapsed() < COMPLETION_GRACE;
        if submission.waiting == 0 && !may_grow {
            // A job is done whether or not its output was kept.
            return shortfall::report(store, &Submission { unkept: 0, ..submission });
        }
        // No device will use this file again, since a repair replaces it.
        ensure!(!lock::is_marked_damaged(&store.database.folder), Damaged::Marked);
        ensure!(!store.database.is_replaced(), "it has been repaired or removed meanwhile");
        let has_device = store.has_device();
        if std::mem::replace(&mut had_device, has_device) && !has_device && submission.waiting > 0 {
            log::info!("no device is running on this spool; waiting for one");
        }
        check_for_signal()?;
        std::thread::sleep(POLL_INTERVAL);
    }
}
