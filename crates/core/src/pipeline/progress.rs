//! The live line at the foot of a terminal.

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use rustix::fs::FileType;

use super::counts::Counts;
use crate::{Held, logging};

/// Global, because log lines from any thread have to step around it.
static LINE: OnceLock<ProgressBar> = OnceLock::new();

const OPEN_ENDED: &str = "{wide_msg}";
const WITH_TOTAL: &str = "[{bar:10}] {percent}%  {wide_msg}";

/// Whether what is written to stdout could land on the screen, if only by way of a pipe.
pub fn stdout_may_reach_terminal() -> bool {
    let stdout = std::io::stdout();
    let kind = rustix::fs::fstat(&stdout).map(|stat| FileType::from_raw_mode(stat.st_mode));
    stdout.is_terminal() || matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

pub(super) fn show(counts: &Counts, held: Held, total: Option<u64>, rate: f64) {
    if !log::log_enabled!(log::Level::Info) || !in_foreground() {
        return;
    }
    let to_do = total.map(|total| total.saturating_sub(counts.settled()));
    let time_left = to_do.and_then(|count| Duration::try_from_secs_f64(count as f64 / rate).ok());
    let parts = [
        time_left.map(|left| format!("{:#} left", HumanDuration(left))),
        Some(counts.describe((held.dealt, "running"))),
        Some(describe_rate(rate)),
        held.spooled.is_none().then(|| describe_queue(held)),
    ];

    let message = parts.into_iter().flatten().collect::<Vec<_>>().join("  ");
    let position = counts.settled();
    logging::in_turn(move || draw(position, total, message));
}

fn draw(position: u64, total: Option<u64>, message: String) {
    let line =
        LINE.get_or_init(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()));
    let template = if total.is_some() { WITH_TOTAL } else { OPEN_ENDED };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    line.set_style(style.progress_chars("=> "));
    line.set_length(total.unwrap_or(u64::MAX));
    line.set_position(position);
    line.set_message(message);
}

pub(crate) fn clear() {
    logging::in_turn(|| LINE.get().into_iter().for_each(ProgressBar::finish_and_clear));
}

/// Lifts the progress line out of the way while `write` runs.
pub fn above_progress<T>(write: impl FnOnce() -> T) -> T {
    match LINE.get() {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// A tool that was started with `&` must not draw over the prompt. Also false without a terminal.
fn in_foreground() -> bool {
    // SAFETY: it only reads a number. That is 0 in some containers, which rustix's version refuses.
    let own = unsafe { libc::getpgrp() };
    rustix::termios::tcgetpgrp(std::io::stderr()).is_ok_and(|group| group.as_raw_pid() == own)
}

fn describe_rate(rate: f64) -> String {
    if rate < 10.0 { format!("{rate:.1}/s") } else { format!("{}/s", HumanCount(rate as u64)) }
}

/// Shows the measure that is nearer to its mark.
fn describe_queue(Held { queued, mark, .. }: Held) -> String {
    let share = |part: u64, whole: u64| part as f64 / whole as f64;
    if mark.messages == u64::MAX
        || share(queued.bytes, mark.bytes) > share(queued.messages, mark.messages)
    {
        format!("queue {} ({:.0}%)", queued.messages, 100.0 * share(queued.bytes, mark.bytes))
    } else {
        format!("queue {}/{}", queued.messages, mark.messages)
    }
}
