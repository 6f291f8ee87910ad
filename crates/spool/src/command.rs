//! `fanpipe spool`: inspects a spool and retries or deletes its failed jobs, whether or not its
//! device is running.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::ensure;
use clap::Subcommand;
use fanpipe_core::flags::FormatFlags;
use fanpipe_core::format::{Encoder, Format};
use fanpipe_message::{History, Jobs, Load};

use crate::edit::Edit;
use crate::error::explain;
use crate::rows::{self, State};
use crate::store::Store;

/// Failed jobs move in steps of about this weight, so that a running device is not kept waiting.
const WEIGHT_PER_COMMIT: u64 = 256 * 1024;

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

/// Runs one subcommand of `fanpipe spool`.
pub fn run(action: &Action) -> anyhow::Result<()> {
    let (Action::Status { dir }
    | Action::Failed { dir, .. }
    | Action::Retry { dir }
    | Action::Purge { dir }) = action;
    let result = Store::open_existing(dir).and_then(|mut store| match action {
        Action::Status { .. } => print_status(&store),
        Action::Failed { format, .. } => print_failed(&store, format.format()),
        Action::Retry { .. } => clear_failures(&mut store, true),
        Action::Purge { .. } => clear_failures(&mut store, false),
    });
    result.map_err(|error| explain(error, dir))
}

fn print_status(store: &Store) -> anyhow::Result<()> {
    let (totals, mut out) = (store.totals()?, io::stdout().lock());
    writeln!(out, "waiting {}\nfailed {}\nbytes {}", totals.waiting, totals.failed, totals.weight)?;
    for (reason, count) in rows::reasons(&store.database.connection)? {
        writeln!(out, "reason {count} {reason:?}")?;
    }
    Ok(())
}

fn print_failed(store: &Store, format: Format) -> anyhow::Result<()> {
    let encoder = Encoder::new(format, io::stdout().is_terminal());
    let mut out = BufWriter::new(io::stdout().lock());
    let mut cursor = 0;
    // Each batch is read in a transaction of its own. With one long transaction, a slow reader of
    // stdout would keep the device from emptying its write-ahead log.
    while let failed @ [_, ..] = &store.load(State::Failed, &mut cursor)?[..] {
        for job in failed.iter().flat_map(|jobs| jobs.batch.iter()) {
            ensure!(
                format.can_hold(job),
                "the job {job} would not be read back as it is; use --format frames"
            );
            encoder.write(&mut out, job)?;
        }
    }
    Ok(out.flush()?)
}

/// Removes the failed jobs. With `requeue`, it adds them again at the end of the queue.
fn clear_failures(store: &mut Store, requeue: bool) -> anyhow::Result<()> {
    // Jobs that fail again meanwhile have higher numbers, and so are left for the next time.
    let (end, mut total) = (store.totals()?.next, 0);
    let clear_some = |edit: &mut Edit<'_>| {
        let mut moved = Load::ZERO;
        while moved.bytes < WEIGHT_PER_COMMIT
            && let failed @ [_, ..] = &edit.take_failed(end)?[..]
        {
            for jobs in failed {
                moved += jobs.batch.load();
                let history = History { attempt: jobs.history.attempt, ..History::NEW };
                if requeue {
                    edit.add(&Jobs { history, ..jobs.clone() })?;
                }
            }
        }
        Ok(moved.messages)
    };
    while let count @ 1.. = store.edit(true, clear_some)? {
        total += count;
    }
    log::info!("{total} failed jobs {}", if requeue { "are waiting again" } else { "deleted" });
    Ok(())
}
