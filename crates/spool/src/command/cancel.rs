//! `cancel` and `delete`.
//!
//! One small commit marks the submission as cancelled. From then on no device starts its jobs, even
//! if this command is killed before it has deleted them all.

use std::time::{Duration, Instant};

use super::steps::{Steps, Work};
use super::{IsWell, check_for_signal, failures, running};
use crate::store::edit::Ending;
use crate::store::rows::State;
use crate::store::running::Running;
use crate::store::submissions::{self, Id, Submission};
use crate::store::{Store, cancellations};
use crate::wording::counted;

/// How long the device gets to drop the jobs that it has read ahead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub fn cancel(store: &mut Store, run: u64) -> anyhow::Result<IsWell> {
    let before = read(store, run)?;
    let (end, is_confirmed) = mark_cancelled(store, run)?;
    let running = running(store)?;
    let mut steps = Steps::deleting(store);
    remove_waiting(&mut steps, run, end, &running)?;
    steps.sweep()?;

    let after = read(store, run)?;
    let running = running.count_by_run(&store.database.connection)?.remove(&run).unwrap_or(0);
    let rest = match running {
        0 => String::new(),
        _ => format!("; {} will finish", counted(running, "running one")),
    };
    let cancelled = after.cancelled.saturating_sub(before.cancelled);
    log::info!("{} cancelled{rest}", counted(cancelled, "waiting job"));
    if after.waiting > running {
        warn_of_new_jobs();
    }
    Ok(is_confirmed)
}

pub fn delete(store: &mut Store, run: u64) -> anyhow::Result<IsWell> {
    let Submission { waiting, failed, .. } = read(store, run)?;
    let (end, is_confirmed) = mark_cancelled(store, run)?;
    let mut steps = Steps::deleting(store);
    // The running jobs go too, so that they leave no result or failure when they finish.
    remove_waiting(&mut steps, run, end, &Running::default())?;
    failures::remove_failed(&mut steps, Some(run), end)?;
    let all = i64::MIN..=i64::MAX;
    while steps.commit(|edit, rows| Ok(edit.remove_results(run, all.clone(), rows)?))?.messages > 0
    {
    }
    let is_gone = steps.commit(|edit, _| edit.remove_submission(run))?;
    steps.sweep()?;

    let failed = counted(failed, "failed job");
    log::info!("submission {} deleted, with {waiting} waiting and {failed}", Id(run));
    if !is_gone {
        warn_of_new_jobs();
    }
    Ok(is_confirmed)
}

/// Returns the number before which the submission's jobs are cancelled, and whether the device has
/// confirmed that in time.
fn mark_cancelled(store: &mut Store, run: u64) -> anyhow::Result<(u64, bool)> {
    let cancellation = Steps::deleting(store).commit(|edit, _| {
        let cancellation = edit.cancel(run)?;
        cancellation.add(edit.sql)?;
        Ok(cancellation)
    })?;
    let deadline = Instant::now() + ANSWER_TIMEOUT;
    while cancellations::pending(&store.database.connection)?.contains(&cancellation) {
        if !store.has_device() {
            Steps::deleting(store).commit(|edit, _| Ok(cancellation.remove(edit.sql)?))?;
        } else if Instant::now() > deadline {
            log::warn!(
                "the device does not answer; until it does, it may start jobs that it has read ahead"
            );
            return Ok((cancellation.before, false));
        } else {
            check_for_signal()?;
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    Ok((cancellation.before, true))
}

fn remove_waiting(
    steps: &mut Steps<'_>,
    run: u64,
    end: u64,
    running: &Running,
) -> anyhow::Result<()> {
    steps.for_each(State::Waiting, Some(run), end, |edit, waiting| {
        for span in running.exclude_from(&waiting.spans) {
            edit.settle(&span, &Ending::Cancelled, None)?;
        }
        Ok(Work::default())
    })
}

fn read(store: &Store, run: u64) -> rusqlite::Result<Submission> {
    Ok(submissions::get(&store.database.connection, run)?.unwrap_or_default())
}

fn warn_of_new_jobs() {
    log::warn!("its producer has added jobs meanwhile; stop it, and run this command again");
}
