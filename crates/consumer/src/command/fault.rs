//! Tells a job's own failures from the worker's, and decides what happens after the worker's.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, io};

use anyhow::anyhow;
use fanpipe_core::Halt;
use fanpipe_protocol::Verdict;
use rustix::io::Errno;
use rustix::process::Signal;

/// A worker gives up at this many wasted runs, so that it does not repeat a job for ever.
const MAX_WASTED_RUNS: u32 = 3;

/// A job that wastes this attempt is the likely cause, as when its output fills every disk.
const LAST_WASTED_ATTEMPT: u32 = 5;

/// A job whose files find no room at this attempt fails. Its owner has offered it to the other
/// workers by then, and the pauses of a lone worker have given others some seconds to join.
const LAST_UNSTORED_ATTEMPT: u32 = 8;

/// A worker gives up rather than fail this many jobs in a row for that reason.
const MAX_UNSTORED_JOBS: u32 = 3;

/// A worker gives up once its program has been broken for this long. An upgrade takes less.
const LONGEST_BROKEN: Duration = Duration::from_secs(10);

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Why a job was not done.
pub enum Fault {
    /// The job would fail on any worker.
    Job(anyhow::Error),
    /// This worker could not start the job.
    NotStarted(String),
    /// The same, because its program cannot run. That passes only if somebody mends it.
    Broken(String),
    /// The same, because it could not store the job's files, as when its disk is full.
    NotStored(String),
    /// This worker started the job and then wasted the run.
    Wasted(String),
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::Job(error)
    }
}

/// Names the resource that the worker has run out of, if that is what `error` means.
pub fn shortage(error: &io::Error) -> Option<&'static str> {
    Some(match Errno::from_io_error(error)? {
        Errno::AGAIN => "the limit on processes and threads is reached (see ulimit -u)",
        Errno::NOMEM => "there is not enough memory",
        Errno::MFILE | Errno::NFILE => "too many files are open (see ulimit -n)",
        _ => return None,
    })
}

/// Says why jobs are put off. The same cause is repeated only once in a while.
pub fn warn(cause: &str) {
    static RECENT: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock().expect("no holder panics");
    recent.retain(|(_, at)| at.elapsed() < WARNING_INTERVAL);
    if recent.len() < 16 && recent.iter().all(|(known, _)| known != cause) {
        recent.push((cause.into(), Instant::now()));
        log::warn!("{cause}; the job goes back in the queue");
    }
}

/// Turns faults into verdicts.
pub struct FaultPolicy {
    /// Whether another worker could take a job that this one gives up.
    can_return: bool,
    wasted_runs: AtomicU32,
    unstored_jobs: AtomicU32,
    /// The first and the latest of a series of times at which the program was broken.
    broken: Mutex<Option<(Instant, Instant)>>,
}

impl FaultPolicy {
    pub fn new(can_return: bool) -> Self {
        Self {
            can_return,
            wasted_runs: AtomicU32::new(0),
            unstored_jobs: AtomicU32::new(0),
            broken: Mutex::default(),
        }
    }

    pub fn forget_wasted_runs(&self) {
        self.wasted_runs.store(0, Relaxed);
    }

    pub fn forget_unstored_jobs(&self) {
        self.unstored_jobs.store(0, Relaxed);
    }

    pub fn verdict_on_unread_output(&self) -> Verdict {
        match self.can_return {
            true => Verdict::Interrupted,
            false => Verdict::Failed("nobody was left to read its output".into()),
        }
    }

    pub fn verdict(&self, fault: Fault, attempt: u32) -> Result<Verdict, Halt> {
        match fault {
            Fault::Job(error) => Ok(Verdict::Failed(format!("{error:#}"))),
            Fault::NotStarted(cause) => {
                warn(&cause);
                Ok(Verdict::Returned)
            }
            Fault::NotStored(cause) if attempt < LAST_UNSTORED_ATTEMPT => {
                warn(&cause);
                Ok(Verdict::Interrupted)
            }
            Fault::NotStored(cause)
                if self.unstored_jobs.fetch_add(1, Relaxed) + 1 < MAX_UNSTORED_JOBS =>
            {
                Ok(Verdict::Failed(cause))
            }
            Fault::NotStored(cause) => Err(Halt::Refused(anyhow!(
                "{cause}; this worker could not store the files of {MAX_UNSTORED_JOBS} jobs in a row, so it stops"
            ))),
            // A second run would meet the same fault, and an exit would lose the queued jobs.
            Fault::Wasted(cause) | Fault::Broken(cause) if !self.can_return => {
                Ok(Verdict::Failed(cause))
            }
            Fault::Broken(cause) => {
                let (mut broken, now) =
                    (self.broken.lock().expect("no holder panics"), Instant::now());
                let series = broken.filter(|&(_, latest)| now - latest < LONGEST_BROKEN);
                let (first, _) = *broken.insert((series.map_or(now, |(first, _)| first), now));
                if now - first >= LONGEST_BROKEN {
                    return Err(Halt::Refused(anyhow!(cause)));
                }
                warn(&cause);
                Ok(Verdict::Returned)
            }
            Fault::Wasted(cause) if attempt >= LAST_WASTED_ATTEMPT => Ok(Verdict::Failed(cause)),
            Fault::Wasted(cause)
                if self.wasted_runs.fetch_add(1, Relaxed) + 1 < MAX_WASTED_RUNS =>
            {
                warn(&cause);
                Ok(Verdict::Interrupted)
            }
            Fault::Wasted(cause) => Err(Halt::Refused(anyhow!(
                "{cause}; this worker has wasted {MAX_WASTED_RUNS} runs, so it stops"
            ))),
        }
    }
}

/// The exit status of a command that failed. That of a stopped process means that it was ended for
/// using the terminal.
#[derive(Debug)]
pub struct BadStatus(pub ExitStatus);

impl BadStatus {
    /// Whether something told the command to stop. A shell reports that as 128 plus the signal.
    pub fn was_signalled(&self) -> bool {
        let signal = self.0.signal().or(self.0.code().map(|code| code - 128));
        [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL]
            .iter()
            .any(|stop| signal == Some(stop.as_raw()))
    }
}

impl fmt::Display for BadStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.code() {
            Some(code) => write!(out, "exit status {code}"),
            None if self.0.stopped_signal().is_some() => {
                write!(out, "it wanted the terminal, which a job cannot use")
            }
            None => write!(out, "killed by signal {}", self.0.signal().unwrap_or_default()),
        }
    }
}

impl std::error::Error for BadStatus {}
