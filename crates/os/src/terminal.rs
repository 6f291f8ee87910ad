//! Writes to a terminal safely: draws the progress line, and escapes control codes.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, OnceLock};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rustix::fs::FileType;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::{platform, signals};

/// The progress line. It is global because log lines from any thread must be written above it.
static LINE: OnceLock<ProgressBar> = OnceLock::new();

/// How many `ProgressPause`s there are. It is locked while the line is drawn.
static PAUSES: Mutex<u32> = Mutex::new(0);

/// There is a pause here while the last output on the terminal lacks its newline.
static OPEN_LINE: Mutex<Option<ProgressPause>> = Mutex::new(None);

/// It is locked while another program asks a question on the terminal.
static QUESTION: Mutex<()> = Mutex::new(());

const OPEN_ENDED: &str = "{wide_msg}";
const WITH_TOTAL: &str = "[{bar:10}] {percent}%  {wide_msg}";

/// Whether what is written to stdout could appear on the screen, directly or through a pipe.
pub fn stdout_may_reach_terminal() -> bool {
    let stdout = std::io::stdout();
    let kind = rustix::fs::fstat(&stdout).map(|stat| FileType::from_raw_mode(stat.st_mode));
    stdout.is_terminal() || matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

pub fn draw_progress(position: u64, total: Option<u64>, message: String) {
    let pauses = PAUSES.lock().expect("no holder panics");
    if *pauses > 0 {
        return;
    }
    let line =
        LINE.get_or_init(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()));
    let template = if total.is_some() { WITH_TOTAL } else { OPEN_ENDED };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    line.set_style(style.progress_chars("=> "));
    line.set_length(total.unwrap_or(u64::MAX));
    line.set_position(position);
    line.set_message(message);
}

pub fn clear_progress() {
    LINE.get().into_iter().for_each(ProgressBar::finish_and_clear);
}

/// Keeps the progress line away for as long as it lives, because something else has the cursor's
/// line: a question, or output that lacks its newline.
struct ProgressPause(());

impl ProgressPause {
    fn begin() -> Self {
        let mut pauses = PAUSES.lock().expect("no holder panics");
        *pauses += 1;
        if let Some(line) = LINE.get().filter(|_| *pauses == 1) {
            // An empty line takes the place of the old one, and then nothing is drawn at all.
            line.set_style(ProgressStyle::with_template("").expect("the template is valid"));
            line.force_draw();
            line.set_draw_target(ProgressDrawTarget::hidden());
        }
        Self(())
    }
}

impl Drop for ProgressPause {
    fn drop(&mut self) {
        let mut pauses = PAUSES.lock().expect("no holder panics");
        *pauses -= 1;
        if let Some(line) = LINE.get().filter(|_| *pauses == 0) {
            line.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

/// Runs a program that may ask a question on the terminal, when no other does. The progress line
/// and the jobs' output wait meanwhile, so that the question stays in view.
pub fn leave_terminal_to<T>(ask: impl FnOnce() -> T) -> T {
    let _alone = (QUESTION.lock().expect("no holder panics"), ProgressPause::begin());
    ask()
}

/// Writes a job's output to the terminal. The progress line would erase a line that is left open,
/// so it stays away until that line has ended.
pub fn show_output<T>(leaves_line_open: bool, write: impl FnOnce() -> T) -> T {
    let _no_question = QUESTION.lock().expect("no holder panics");
    let mut open_line = OPEN_LINE.lock().expect("no holder panics");
    open_line.get_or_insert_with(ProgressPause::begin);
    let result = write();
    open_line.take_if(|_| !leaves_line_open);
    result
}

/// Writes a line to stderr, at the start of a row.
pub(crate) fn write_log_line(line: &[u8]) -> io::Result<()> {
    let mut open_line = OPEN_LINE.lock().expect("no holder panics");
    if let Some(_pause) = open_line.take_if(|_| io::stderr().is_terminal()) {
        io::stderr().write_all(b"\n")?;
    }
    drop(open_line);
    above_progress(|| io::stderr().write_all(line))
}

/// Hides the progress line while `write` runs.
pub fn above_progress<T>(write: impl FnOnce() -> T) -> T {
    match LINE.get() {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// Whether stderr is a terminal and this process is in its foreground. A tool that was started with
/// `&` must not draw over the prompt.
pub fn in_foreground() -> bool {
    // SAFETY: it only reads a number. That is 0 in some containers, which rustix's version refuses.
    let own = unsafe { libc::getpgrp() };
    rustix::termios::tcgetpgrp(std::io::stderr()).is_ok_and(|group| group.as_raw_pid() == own)
}

/// Writes text with its control codes and invalid bytes escaped, so that a terminal only displays
/// it.
pub fn write_escaped(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\t' => out.write_all(b"\t")?,
                control if control.is_control() => write!(out, "{}", control.escape_debug())?,
                plain => write!(out, "{plain}")?,
            }
        }
        write!(out, "{}", chunk.invalid().escape_ascii())?;
    }
    Ok(())
}

/// Stdout as a plain file. The standard library's stdout would search all output for newlines.
pub fn unbuffered_stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Whether the reader of stdout has closed it. This needs no write, so `| head -1` also ends a tool
/// that has nothing more to print.
///
/// Ctrl-C ends the `tee` of a pipeline too, and that may show before the signal does. Once this has
/// returned true, [`signals::received`] tells whether the reader left by itself. A terminal that has
/// closed counts as a hang-up.
pub fn stdout_reader_is_gone() -> bool {
    let stdout = rustix::stdio::stdout();
    if !platform::has_hung_up(stdout) {
        return false;
    }
    // A closed terminal no longer answers `isatty`.
    match rustix::fs::fstat(stdout).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::CharacterDevice) => signals::hang_up(),
        _ => signals::await_group_signal(),
    }
    true
}

/// Whether a write to stdout has failed for lack of a reader. See [`stdout_reader_is_gone`] for what
/// is then known of signals.
pub fn means_reader_is_gone(error: &io::Error) -> bool {
    let is_gone = stdout_reader_is_gone();
    // A terminal that has closed gives EIO.
    error.kind() == io::ErrorKind::BrokenPipe
        || (is_gone && error.raw_os_error() == Some(libc::EIO))
}

/// Whether a write has failed because its file can take no more.
pub fn is_out_of_space(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

/// For an error in writing a job's output to stderr. Nobody has to read that, but output that a full
/// disk has lost is not delivered.
pub fn ignore_unless_out_of_space(error: io::Error) -> io::Result<()> {
    if is_out_of_space(&error) { Err(error) } else { Ok(()) }
}

/// Whether this process has a controlling terminal, which its children could try to use.
pub fn has_terminal() -> bool {
    File::open("/dev/tty").is_ok()
}

/// A process that the system has stopped, because it used the terminal from the background.
pub struct TerminalStop {
    pub signal: i32,
    /// The process group of the child that it descends from.
    pub job: Pid,
    /// Its own group, which differs if a program such as `timeout` has made a new one.
    pub group: Pid,
}

/// Looks for such processes in and below the groups that the children `jobs` lead. The system stops
/// a whole group, so the leaders usually tell. `is_thorough` searches the other processes too.
///
/// That search finds nothing on macOS, and misses a set-user-ID program. Such a prompt goes
/// unnoticed if a wrapper such as `timeout` has moved it to another group.
pub fn find_terminal_stops(jobs: &[Pid], is_thorough: bool) -> Vec<TerminalStop> {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let leaders = jobs.iter().filter_map(|&job| {
        let signal = waitid(WaitId::Pid(job), options).ok()??.stopping_signal()?;
        Some(TerminalStop { signal, job, group: job })
    });
    let others = is_thorough.then(platform::stopped_in_session).into_iter().flatten();
    let others = others.filter_map(|platform::Stopped { signal, groups }| {
        let job = *groups.iter().find(|group| jobs.contains(group))?;
        Some(TerminalStop { signal, job, group: groups[0] })
    });
    leaders.chain(others).filter(|it| matches!(it.signal, libc::SIGTTIN | libc::SIGTTOU)).collect()
}
