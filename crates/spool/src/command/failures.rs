//! `retry` and `purge`, which queue the failed jobs again or delete them.

use std::collections::BTreeMap;

use anyhow::ensure;
use fanpipe_protocol::{History, Span};

use super::steps::{Steps, Work};
use crate::error::Damaged;
use crate::store::Store;
use crate::store::rows::{Selection, State, end_of};

/// Moves the failed jobs to the end of the queue. It frees each batch before it copies the next.
pub fn retry(store: &mut Store, run: Option<u64>) -> anyhow::Result<()> {
    // Jobs that fail again meanwhile have higher numbers, and so are left for the next time.
    let end = store.totals()?.next;
    // A step may be made twice, so the damaged jobs are counted by where they start.
    let mut damaged = BTreeMap::new();
    let mut steps = Steps::copying(store);
    let result = steps.for_each(State::Failed, run, end, |edit, failed| {
        let fresh = Selection { header: failed.header, spans: with_fresh_tries(&failed.spans) };
        let Some(copies) = fresh.read(edit.sql)? else {
            damaged.insert(failed.spans[0].first, failed.count());
            return Ok(Work::default());
        };
        edit.remove_failed(failed)?;
        copies.iter().try_for_each(|jobs| edit.enqueue(jobs))?;
        let copied = copies.iter().map(|jobs| jobs.batch.load().bytes).sum();
        Ok(Work { jobs: failed.count(), copied })
    });
    report(steps.jobs, "are waiting again", result)?;
    Steps::deleting(store).sweep()?;
    let damaged: u64 = damaged.values().sum();
    ensure!(damaged == 0, Damaged::Skipped(damaged, "job"));
    Ok(())
}

pub fn purge(store: &mut Store, run: Option<u64>) -> anyhow::Result<()> {
    let end = store.totals()?.next;
    let mut steps = Steps::deleting(store);
    let result = remove_failed(&mut steps, run, end);
    report(steps.jobs, "deleted", result)?;
    steps.sweep()
}

pub fn remove_failed(steps: &mut Steps<'_>, run: Option<u64>, end: u64) -> anyhow::Result<()> {
    steps.for_each(State::Failed, run, end, |edit, failed| {
        edit.remove_failed(failed)?;
        Ok(Work { jobs: failed.count(), copied: 0 })
    })
}

/// Says how far the command got, even if it then failed.
fn report(count: u64, fate: &str, result: anyhow::Result<()>) -> anyhow::Result<()> {
    match result {
        Ok(()) => log::info!("{count} failed jobs {fate}"),
        Err(_) => log::warn!("only {count} failed jobs {fate}; the others are still in the spool"),
    }
    result
}

/// Clears the failures and losses. Neighbours that are then alike are joined, as each span becomes
/// a batch of its own.
fn with_fresh_tries(spans: &[Span]) -> Vec<Span> {
    let are_alike = |one: &Span, next: &Span| {
        end_of(one) == next.first && one.history.attempt == next.history.attempt
    };
    let join = |alike: &[Span]| Span {
        first: alike[0].first,
        count: alike.iter().map(|span| span.count).sum(),
        history: History { attempt: alike[0].history.attempt, ..History::NEW },
    };
    spans.chunk_by(are_alike).map(join).collect()
}
