//! The live line at the foot of a terminal.

use std::io::IsTerminal;
use std::sync::OnceLock;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use rustix::fs::FileType;

use crate::Held;
use crate::counts::Counts;

/// Global, because log lines from any thread have to step around it.
static LINE: OnceLock<ProgressBar> = OnceLock::new();

const OPEN_ENDED: &str = "{prefix}  {rate}  {wide_msg}";
const WITH_TOTAL: &str = "[{bar:16}] {percent}% {eta} left  {prefix}  {rate}  {wide_msg}";

/// Whether what is written to stdout could land on the screen, if only by way of a pipe.
pub fn stdout_may_reach_terminal() -> bool {
    let stdout = std::io::stdout();
    let kind = rustix::fs::fstat(&stdout).map(|stat| FileType::from_raw_mode(stat.st_mode));
    stdout.is_terminal() || matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

pub(crate) fn show(counts: &Counts, held: Held, total: Option<u64>) {
    if !log::log_enabled!(log::Level::Info) || !in_foreground() {
        return;
    }
    let line =
        LINE.get_or_init(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()));
    let template = if total.is_some() { WITH_TOTAL } else { OPEN_ENDED };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    line.set_style(style.progress_chars("=> ").with_key("rate", write_rate));
    line.set_length(total.unwrap_or(u64::MAX));
    line.set_position(counts.settled());
    line.set_prefix(counts.describe(0).to_string());
    line.set_message(describe_queue(held));
}

pub(crate) fn clear() {
    if let Some(line) = LINE.get() {
        line.finish_and_clear();
    }
}

pub(crate) fn suspend<T>(write: impl FnOnce() -> T) -> T {
    match LINE.get() {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// A tool that was started with `&` must not draw over the prompt. Also false without a terminal.
fn in_foreground() -> bool {
    rustix::termios::tcgetpgrp(std::io::stderr()) == Ok(rustix::process::getpgrp())
}

fn write_rate(state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write) {
    let _ = match state.per_sec() {
        rate if rate < 10.0 => write!(out, "{rate:.1}/s"),
        rate => write!(out, "{}/s", HumanCount(rate as u64)),
    };
}

/// Shows the measure that is nearer to its mark.
fn describe_queue(Held { queued, mark, .. }: Held) -> String {
    let share = |part: u64, whole: u64| part as f64 / whole as f64;
    if share(queued.bytes, mark.bytes) > share(queued.messages, mark.messages) {
        format!("queue {}/{}", bytesize::ByteSize(queued.bytes), bytesize::ByteSize(mark.bytes))
    } else {
        format!("queue {}/{}", queued.messages, mark.messages)
    }
}
