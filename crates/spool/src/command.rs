//! `fanpipe spool`: looks after a spool, whether or not its device is running.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::ensure;
use clap::Subcommand;
use fanpipe_core::flags::FormatFlags;
use fanpipe_core::format::{Encoder, Format};

use crate::database::explain;
use crate::store::{Edit, Store};

/// Failures move this many at a time, so that a running device is not kept waiting.
const FAILURES_PER_COMMIT: usize = 2000;

#[derive(Subcommand)]
pub enum Action {
    /// Count the waiting and the failed jobs
    Status { dir: PathBuf },
    /// Print the failed jobs, ready for fanpipe-producer
    Failed {
        dir: PathBuf,
        #[command(flatten)]
        format: FormatFlags,
    },
    /// Put the failed jobs back at the end of the queue
    Retry { dir: PathBuf },
    /// Delete the failed jobs; waiting ones stay
    Purge { dir: PathBuf },
}

pub fn run(action: &Action) -> anyhow::Result<()> {
    let (Action::Status { dir }
    | Action::Failed { dir, .. }
    | Action::Retry { dir }
    | Action::Purge { dir }) = action;
    let result = Store::visit(dir).and_then(|mut store| match action {
        Action::Status { .. } => print_status(&store),
        Action::Failed { format, .. } => print_failed(&store, format.format()),
        Action::Retry { .. } => clear_failures(&mut store, true),
        Action::Purge { .. } => clear_failures(&mut store, false),
    });
    result.map_err(|error| if error.is::<io::Error>() { error } else { explain(error, dir) })
}

fn print_status(store: &Store) -> anyhow::Result<()> {
    let (totals, mut out) = (store.totals()?, io::stdout().lock());
    writeln!(out, "waiting {}\nfailed {}\nbytes {}", totals.waiting, totals.failed, totals.weight)?;
    for (reason, count) in store.reasons()? {
        writeln!(out, "reason {count} {reason:?}")?;
    }
    Ok(())
}

fn print_failed(store: &Store, format: Format) -> anyhow::Result<()> {
    let encoder = Encoder::new(format, io::stdout().is_terminal());
    let mut out = BufWriter::new(io::stdout().lock());
    store.for_each_failure(|jobs| {
        for job in jobs.batch.iter() {
            ensure!(
                format.can_hold(job),
                "the job {job} would not be read back as it is; use --format frames"
            );
            encoder.write(&mut out, job)?;
        }
        Ok(())
    })?;
    Ok(out.flush()?)
}

fn clear_failures(store: &mut Store, requeue: bool) -> anyhow::Result<()> {
    // Jobs that fail again meanwhile have higher numbers, and so are left for the next time.
    let (end, mut total) = (store.totals()?.end(), 0);
    let clear_some = |edit: &mut Edit<'_>| {
        let mut count = 0;
        for _ in 0..FAILURES_PER_COMMIT {
            let Some(jobs) = edit.take_failure(end)? else { break };
            count += jobs.len();
            if requeue {
                edit.add(&jobs)?;
            }
        }
        Ok(count)
    };
    while let count @ 1.. = store.edit(true, clear_some)? {
        total += count;
    }
    log::info!("{total} failed jobs {}", if requeue { "are waiting again" } else { "deleted" });
    Ok(())
}
