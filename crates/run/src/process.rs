//! The process behind one worker, which is the worker itself or ssh, and the lines that it prints.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStderr, ChildStdin, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use bstr::ByteSlice;
use fanpipe_os::terminal::above_progress;
use fanpipe_os::{Child, Command, Signaller, Stdio, start_thread};
use fanpipe_report::Relay;
use rustix::process::Signal;

use crate::timed_pipe::{Activity, Limit, TimedPipe};

/// A line with this in it is meant for the run. Any other comes from a login shell.
pub const MARKER: &str = "@fanpipe-run ";

/// A worker says this on stdout and on stderr, once it has found its command.
pub const READY: &str = "ready";

/// A remote worker says this on stderr, before a report for `fanpipe top`.
pub const REPORT: &str = "report ";

pub const LONGEST_LINE: u64 = 64 * 1024;

/// How many of the last lines on stderr explain a worker that did not start. Each jump host
/// adds two lines to the one with the cause.
const LAST_LINES: usize = 8;

/// Something that the process started may keep its stderr open for longer than this.
const STDERR_GRACE: Duration = Duration::from_millis(500);

pub struct WorkerProcess {
    child: Child,
    pub stdin: Option<ChildStdin>,
    pub stdout: BufReader<TimedPipe>,
    last_lines: Arc<Mutex<Vec<String>>>,
    /// It is disconnected at the end of stderr.
    stderr_ended: Receiver<()>,
}

/// How a process ended, and what it said last if it never became ready.
pub struct Exit {
    pub status: ExitStatus,
    pub last_lines: String,
    /// Whether it was ended because its stdout had reached its time limit.
    pub has_timed_out: bool,
    /// Whether the launcher puts it down to a host that may yet come up.
    pub is_host_down: bool,
    /// Whether the status is that of ssh itself, and not one that it has passed on.
    pub is_from_ssh: bool,
}

impl WorkerProcess {
    pub fn start(command: &mut Command, signaller: &Signaller) -> anyhow::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = Child::start(command).context("cannot start a process")?;
        child.attach(signaller);
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are pipes");
        let (last_lines, (alive, stderr_ended)) = (Arc::default(), mpsc::channel());
        let (kept, activity) = (Arc::clone(&last_lines), Arc::default());
        let stdout = TimedPipe::new(stdout, Arc::clone(&activity));
        start_thread("stderr", move || {
            pass_on(stderr, &kept, &activity);
            drop(alive);
        })?;
        let (stdin, stdout) = (child.stdin.take(), BufReader::with_capacity(1 << 16, stdout));
        Ok(Self { child, stdin, stdout, last_lines, stderr_ended })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        // If the process has gone, its exit says why.
        let _ = self.stdin.as_mut().map(|stdin| stdin.write_all(bytes));
    }

    pub fn set_limit(&mut self, limit: Limit) {
        self.stdout.get_mut().set_limit(limit);
    }

    pub fn has_timed_out(&self) -> bool {
        self.stdout.get_ref().has_timed_out()
    }

    /// What follows the next marker on stdout, or `None` at the end or the time limit.
    pub fn next_message(&mut self) -> Option<String> {
        std::iter::from_fn(|| read_line(&mut self.stdout)).find_map(|line| message_in(&line))
    }

    pub fn wait(mut self) -> io::Result<Exit> {
        self.stdin = None;
        let _ = io::copy(&mut self.stdout, &mut io::sink());
        let has_timed_out = self.has_timed_out();
        if has_timed_out {
            self.child.signal(Signal::KILL);
        }
        let status = self.child.wait()?;
        let _ = self.stderr_ended.recv_timeout(STDERR_GRACE);
        let last_lines = self.last_lines.lock().expect("no holder panics").join(" ");
        Ok(Exit { status, last_lines, has_timed_out, is_host_down: false, is_from_ssh: false })
    }
}

/// Keeps the last lines since any marker until the worker is ready, and copies all later ones to
/// our own stderr, apart from reports.
fn pass_on(stderr: ChildStderr, last_lines: &Mutex<Vec<String>>, activity: &Activity) {
    let mut stderr = BufReader::new(stderr);
    let mut lines = std::iter::from_fn(|| read_line(&mut stderr));
    for line in lines.by_ref().take_while(|line| message_in(line).as_deref() != Some(READY)) {
        let (text, mut kept) =
            (line.trim_ascii().to_str_lossy(), last_lines.lock().expect("no holder panics"));
        if text.contains(MARKER) {
            kept.clear();
        } else if !text.is_empty() {
            log::debug!("{text}");
            kept.push(text.into());
            let extra = kept.len().saturating_sub(LAST_LINES);
            kept.drain(..extra);
        }
    }
    let (mut relay, report_mark) = (Relay::default(), [MARKER, REPORT].concat());
    for line in lines {
        activity.during(|| {
            let text = match line.rsplit_once_str(&report_mark) {
                Some((before, json)) if relay.pass(json) => before,
                _ => &line,
            };
            if !text.is_empty() {
                let _ = above_progress(|| io::stderr().write_all(text));
            }
        });
    }
}

fn read_line(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    input.take(LONGEST_LINE).read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
    Some(line)
}

/// A banner may lack its last newline, so the marker need not be at the start.
fn message_in(line: &[u8]) -> Option<String> {
    line.rsplit_once_str(MARKER).map(|(_, message)| message.trim_ascii().to_str_lossy().into())
}
