//! `fanpipe spool`: looks into a spool and changes it, whether or not its device is running.

mod cancel;
mod failures;
mod listing;
mod printing;
mod shortfall;
mod steps;
mod waiting;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use fanpipe_core::flags::FormatFlags;
use fanpipe_os::signals;

use crate::error::{check_for_signal, explain};
use crate::repair;
use crate::store::Store;
use crate::store::rows::State;
use crate::store::running::Running;
use crate::store::submissions::{self, Submission, Unknown};

/// The subcommands of `fanpipe spool`.
#[derive(Subcommand)]
pub enum Command {
    /// Count the waiting, failed and running jobs, and say whether a device is running
    Status {
        /// The spool's folder
        dir: PathBuf,
    },
    /// Show a line for each submission, which is what one run of a producer stored
    List {
        /// The spool's folder
        dir: PathBuf,
        /// Print each line as a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the waiting jobs, ready for fanpipe-producer
    #[command(mut_arg("format", FormatFlags::without_csv))]
    Jobs {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: FormatFlags,
    },
    /// Delete a submission's waiting jobs; running ones finish
    Cancel {
        #[command(flatten)]
        target: Target,
        /// Also end its running commands, as --timeout would
        #[arg(long)]
        kill: bool,
    },
    /// Wait for a submission's jobs to end; exit 0 only if all were stored and succeeded
    Wait(Target),
    /// Print the stdout and stderr of a submission's jobs, in input order
    Results(Target),
    /// Cancel a submission, and delete its failed jobs and results
    Delete(Target),
    /// Print the failed jobs, ready for fanpipe-producer
    #[command(mut_arg("format", FormatFlags::without_csv))]
    Failed {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: FormatFlags,
    },
    /// Put the failed jobs back at the end of the queue
    Retry(Scope),
    /// Delete the failed jobs; waiting ones stay
    Purge(Scope),
    /// Save all that is intact in a damaged spool; stop its device first
    Repair {
        /// The spool's folder
        dir: PathBuf,
    },
}

/// A whole spool, or one submission in it.
#[derive(Args)]
pub struct Scope {
    /// The spool's folder
    dir: PathBuf,
    /// Only the submission with this name, or whose id starts like this
    id: Option<String>,
}

/// One submission in a spool.
#[derive(Args)]
pub struct Target {
    /// The spool's folder
    dir: PathBuf,
    /// The submission's name, its id, or the start of its id
    id: String,
}

/// Whether a command has found all to be well. If not, it exits 1.
type IsWell = bool;

impl Command {
    /// Runs the subcommand, and returns its exit code.
    pub fn run(&self) -> anyhow::Result<u8> {
        let well = |()| true;
        let is_well = match self {
            Self::Status { dir } => open(dir, |store| listing::status(store)),
            Self::List { dir, json } => open(dir, |store| listing::list(store, *json)).map(well),
            Self::Jobs { scope, format } => scope
                .open(|store, run| printing::jobs(store, State::Waiting, run, format.format()))
                .map(well),
            Self::Failed { scope, format } => scope
                .open(|store, run| printing::jobs(store, State::Failed, run, format.format()))
                .map(well),
            Self::Results(target) => target.open(|store, it| printing::results(store, it)),
            Self::Cancel { target, kill } => {
                target.open(|store, it| cancel::cancel(store, it.run, *kill))
            }
            Self::Wait(target) => target.open(|store, it| waiting::wait(store, it.run)),
            Self::Delete(target) => target.open(|store, it| cancel::delete(store, it.run)),
            Self::Retry(scope) => scope.open(failures::retry).map(well),
            Self::Purge(scope) => scope.open(failures::purge).map(well),
            Self::Repair { dir } => repair::run(dir).map(well),
        };
        Ok(u8::from(!is_well?))
    }
}

impl Scope {
    fn open<T>(
        &self,
        work: impl FnOnce(&mut Store, Option<u64>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        open(&self.dir, |store| {
            let found =
                self.id.as_ref().map(|id| submissions::find(&store.database.connection, id));
            work(store, found.transpose()?.map(|submission| submission.run))
        })
    }
}

impl Target {
    fn open<T>(
        &self,
        work: impl FnOnce(&mut Store, &Submission) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        open(&self.dir, |store| {
            let submission = submissions::find(&store.database.connection, &self.id)?;
            work(store, &submission)
        })
    }
}

fn open<T>(dir: &Path, work: impl FnOnce(&mut Store) -> anyhow::Result<T>) -> anyhow::Result<T> {
    Store::open_existing(dir).and_then(|mut store| work(&mut store)).map_err(|error| {
        let is_about_the_spool = !error.is::<Unknown>() && signals::received() == 0;
        if is_about_the_spool { explain(error, dir) } else { error }
    })
}

/// The jobs that workers hold. Without a device there are none, whatever the table says.
fn running(store: &Store) -> rusqlite::Result<Running> {
    if store.has_device() {
        Running::read(&store.database.connection)
    } else {
        Ok(Running::default())
    }
}
