//! Logs a line for each failed command, however many jobs it had.

use fanpipe_protocol::{Outcome, Verdict};

/// Whether the two are neighbouring parts of one failure. A batch's outcome arrives in parts if its
/// jobs were sent in several packets, and its output travels apart with the first job.
pub fn is_same_failure(first: &Outcome, next: &Outcome) -> bool {
    let command = |Outcome { jobs, detail, .. }: &Outcome| {
        (detail.worker, detail.duration, jobs.history.attempt)
    };
    matches!(first.verdict, Verdict::Failed(_))
        && next.jobs.id == first.jobs.id.after(first.jobs.len())
        && (&next.verdict, command(next)) == (&first.verdict, command(first))
        && !next.detail.has_output()
}

/// Logs the parts of one outcome, if it is a failure.
pub fn log_failure<'a>(parts: impl IntoIterator<Item = &'a Outcome>) {
    let mut parts = parts.into_iter();
    let Some(Outcome { jobs, verdict: Verdict::Failed(reason), detail }) = parts.next() else {
        return;
    };
    let others = match jobs.len() - 1 + parts.map(|part| part.jobs.len()).sum::<u64>() {
        0 => String::new(),
        1 => " and the job after it".into(),
        count => format!(" and the {count} jobs after it"),
    };
    let place = match detail.worker_name.as_str() {
        "" => String::new(),
        name => format!(" on {name}"),
    };
    let attempt = match jobs.history.attempt {
        1 => String::new(),
        attempt => format!(" (attempt {attempt})"),
    };
    log::warn!("{}{others} failed{place}: {reason}{attempt}", jobs.batch.first());
}
