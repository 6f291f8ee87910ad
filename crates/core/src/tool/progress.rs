//! Composes the progress line at the bottom of a terminal.

use std::time::Duration;

use fanpipe_os::{logging, terminal};
use indicatif::{HumanCount, HumanDuration};

use crate::counts::Counts;
use crate::stage::SinkStatus;

pub(super) fn show(counts: &Counts, status: SinkStatus, total: Option<u64>, rate: f64) {
    if !log::log_enabled!(log::Level::Info) || !terminal::in_foreground() {
        return;
    }
    let to_do = total.map(|total| total.saturating_sub(counts.settled()));
    let time_left = to_do.and_then(|count| Duration::try_from_secs_f64(count as f64 / rate).ok());
    let parts = [
        time_left.map(|left| format!("{:#} left", HumanDuration(left))),
        Some(counts.describe((status.dealt, "running"))),
        Some(describe_rate(rate)),
        status.spool.is_none().then(|| describe_queue(status)),
    ];

    let message = parts.into_iter().flatten().collect::<Vec<_>>().join("  ");
    let position = counts.settled();
    logging::enqueue(move || terminal::draw_progress(position, total, message));
}

pub(crate) fn clear() {
    logging::enqueue(terminal::clear_progress);
}

fn describe_rate(rate: f64) -> String {
    if rate < 10.0 { format!("{rate:.1}/s") } else { format!("{}/s", HumanCount(rate as u64)) }
}

/// Describes the queue in messages or as a share of its bytes, whichever is nearer to its limit.
fn describe_queue(SinkStatus { queued, mark, .. }: SinkStatus) -> String {
    let share = |part: u64, whole: u64| part as f64 / whole as f64;
    if mark.messages == u64::MAX
        || share(queued.bytes, mark.bytes) > share(queued.messages, mark.messages)
    {
        format!("queue {} ({:.0}%)", queued.messages, 100.0 * share(queued.bytes, mark.bytes))
    } else {
        format!("queue {}/{}", queued.messages, mark.messages)
    }
}
