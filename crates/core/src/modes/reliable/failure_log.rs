//! The log's line for a job that has failed for good.

use fanpipe_protocol::{Outcome, Verdict};

/// Logs a line for each of the jobs, if they have failed.
pub fn log_failure(outcome: &Outcome) {
    let Verdict::Failed(reason) = &outcome.verdict else { return };
    let place = match outcome.detail.worker_name.as_str() {
        "" => String::new(),
        name => format!(" on {name}"),
    };
    let attempt = match outcome.jobs.history.attempt {
        1 => String::new(),
        attempt => format!(" (attempt {attempt})"),
    };
    for job in outcome.jobs.batch.iter() {
        log::warn!("{job} failed{place}: {reason}{attempt}");
    }
}
