//! `jobs`, `failed` and `results`, which print what the spool holds.
//!
//! They read a little in each transaction. With one long transaction, a slow reader of stdout would
//! keep the device from emptying its write-ahead log.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::ensure;
use fanpipe_format::{Encoder, Format};
use fanpipe_protocol::Stream;

use super::{IsWell, check_for_signal, running, shortfall};
use crate::error::Damaged;
use crate::store::rows::{self, State};
use crate::store::submissions::{self, Submission};
use crate::store::{Store, results};

/// Prints the jobs in this state, apart from those that are running or cancelled.
pub fn jobs(store: &Store, state: State, run: Option<u64>, format: Format) -> anyhow::Result<()> {
    let mut encoder = Encoder::new(format, io::stdout().is_terminal());
    let mut out = BufWriter::new(io::stdout().lock());
    let (running, mut cursor, mut damaged) = (running(store)?, 0, 0);
    loop {
        check_for_signal()?;
        let sql = store.snapshot()?;
        let Some(mut selection) = rows::select(&sql, state, run, cursor, usize::MAX)? else {
            break;
        };
        cursor = selection.header.end();
        if state == State::Waiting {
            let submission = submissions::get(&sql, selection.header.id.run)?;
            if submission.is_some_and(|it| selection.header.first < it.cancelled_before) {
                continue;
            }
            selection.spans = running.exclude_from(&selection.spans);
        }
        let Some(jobs) = selection.read(&sql)? else {
            damaged += selection.count();
            continue;
        };
        drop(sql);
        for job in jobs.iter().flat_map(|jobs| jobs.batch.iter()) {
            ensure!(
                format.can_hold(job),
                "the job {job} would not be read back as it is; use --format frames"
            );
            encoder.write(&mut out, job)?;
        }
    }
    out.flush()?;
    ensure!(damaged == 0, Damaged::Skipped(damaged, "job"));
    Ok(())
}

/// The counts in `submission` were read before any result, so none that they promise is missed.
pub fn results(store: &Store, submission: &Submission) -> anyhow::Result<IsWell> {
    let mut out = BufWriter::new(io::stdout().lock());
    let (sql, mut damaged) = (&store.database.connection, 0);
    results::for_each(sql, submission.run, |output| {
        check_for_signal()?;
        let Some(output) = output else {
            damaged += 1;
            return Ok(());
        };
        output.read(sql, Stream::Stdout, |bytes| Ok(out.write_all(bytes)?))?;
        output.read(sql, Stream::Stderr, |bytes| {
            out.flush()?;
            Ok(io::stderr().write_all(bytes)?)
        })
    })?;
    out.flush()?;
    ensure!(damaged == 0, Damaged::Skipped(damaged, "result"));

    shortfall::report(store, submission)
}
