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

/// How long the device gets to drop the jobs that it has read ahead, and workers to end theirs.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub fn cancel(store: &mut Store, run: u64, kills: bool) -> anyhow::Result<IsWell> {
    let before = read(store, run)?;
    // A device that has died leaves its last record of what the workers held.
    let were_running = count(store, &Running::read(&store.database.connection)?, run)?;
    let (end, is_confirmed) = mark_cancelled(store, run, kills)?;
    let has_killed = kills && is_confirmed && store.has_device();
    let running = running(store)?;
    let mut steps = Steps::deleting(store);
    remove_waiting(&mut steps, run, end, &running)?;
    if has_killed {
        await_end(store, &running, run)?;
    }
    Steps::deleting(store).sweep()?;

    let after = read(store, run)?;
    let left = count(store, &running, run)?;
    let cancelled = after.cancelled.saturating_sub(before.cancelled);
    match (kills, left) {
        (true, _) => log::info!("{} cancelled", counted(cancelled, "job")),
        (false, 0) => log::info!("{} cancelled", counted(cancelled, "waiting job")),
        (false, _) => log::info!(
            "{} cancelled; {} will finish",
            counted(cancelled, "waiting job"),
            counted(left, "running one")
        ),
    }
    if after.waiting > left {
        warn_of_new_jobs();
    }
    let (survivors, why) = match store.has_device() {
        true => (left, "a worker, or a device before it, does not answer or cannot end jobs"),
        false => (were_running, "no device is running to tell the workers"),
    };
    let has_survivors = kills && survivors > 0;
    if has_survivors {
        log::warn!("{} may still be running: {why}", counted(survivors, "job"));
    }
    Ok(is_confirmed && !has_survivors)
}

/// Gives the workers some time to end the run's jobs that were `running`.
fn await_end(store: &Store, running: &Running, run: u64) -> anyhow::Result<()> {
    let deadline = Instant::now() + ANSWER_TIMEOUT;
    while count(store, running, run)? > 0 && Instant::now() < deadline {
        check_for_signal()?;
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// How many of these jobs belong to the run, and have not ended.
fn count(store: &Store, running: &Running, run: u64) -> anyhow::Result<u64> {
    Ok(running.count_by_run(&*store.snapshot()?)?.remove(&run).unwrap_or(0))
}

pub fn delete(store: &mut Store, run: u64) -> anyhow::Result<IsWell> {
    let Submission { waiting, failed, .. } = read(store, run)?;
    let (end, is_confirmed) = mark_cancelled(store, run, false)?;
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
fn mark_cancelled(store: &mut Store, run: u64, kills: bool) -> anyhow::Result<(u64, bool)> {
    let cancellation = Steps::deleting(store).commit(|edit, _| {
        let cancellation = edit.cancel(run, kills)?;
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
