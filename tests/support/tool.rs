//! One running process.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex};

use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::wait::{TIMEOUT, eventually};

/// A child process whose output is collected. It is killed when dropped.
pub struct Tool {
    child: Child,
    stdout: Stream,
    stderr: Stream,
    keyboard: Option<File>,
}

impl Tool {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self {
            stdout: Stream::collect(child.stdout.take()),
            stderr: Stream::collect(child.stderr.take()),
            keyboard: None,
            child,
        }
    }

    pub fn start_on_terminal(mut command: Command) -> Self {
        let screen =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&screen).unwrap();
        tcsetwinsize(&screen, Winsize { ws_col: 80, ws_row: 24, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let terminal = || {
            pty::ioctl_tiocgptpeer(
                &screen,
                OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
            )
            .unwrap()
        };
        command.stdin(terminal()).stdout(terminal()).stderr(terminal()).env("TERM", "xterm");
        let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
        // SAFETY: between fork and exec this makes two system calls and nothing else.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        Self {
            child,
            keyboard: Some(screen.try_clone().unwrap().into()),
            stdout: Stream::collect(Some(File::from(screen))),
            stderr: Stream::collect(None::<File>),
        }
    }

    pub fn write(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn feed_and_close(&mut self, mut input: impl Read + Send + 'static) {
        let mut stdin = self.child.stdin.take().unwrap();
        std::thread::spawn(move || std::io::copy(&mut input, &mut stdin));
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        self.await_logs(text, 1);
    }

    #[track_caller]
    pub fn await_logs(&self, text: &str, times: usize) {
        self.stderr.await_text(text, times);
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        self.stdout.await_text(text, 1);
    }

    /// Waits until it has printed this many lines, and returns all it has printed.
    #[track_caller]
    pub fn await_lines(&self, count: usize) -> String {
        self.stdout.await_text("\n", count);
        self.output()
    }

    pub fn output(&self) -> String {
        self.stdout.text()
    }

    pub fn log(&self) -> String {
        self.stderr.text()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Types on its terminal.
    pub fn press(&self, keys: &str) {
        self.keyboard.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// The most memory that it has used so far.
    pub fn peak_megabytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        rest.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
    }

    /// Presses Ctrl-C and waits for the end.
    #[track_caller]
    pub fn interrupt(self) -> Ended {
        self.signal(Signal::INT);
        self.finish()
    }

    /// Presses Ctrl-C a second time, late enough that it is not ignored as a duplicate signal.
    #[track_caller]
    pub fn interrupt_again(self) -> Ended {
        std::thread::sleep(std::time::Duration::from_millis(60));
        self.interrupt()
    }

    #[track_caller]
    pub fn finish(mut self) -> Ended {
        eventually("the tool's exit", || !self.is_running());
        self.stdout.await_end();
        self.stderr.await_end();
        let bytes = self.stdout.0.0.lock().unwrap().bytes.clone();
        Ended {
            code: self.child.wait().unwrap().code(),
            bytes,
            output: self.output(),
            log: self.log(),
        }
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- log of process {}\n{:.3000}", self.child.id(), self.log());
        }
    }
}

/// The exit code and output of a tool that has exited.
pub struct Ended {
    code: Option<i32>,
    pub bytes: Vec<u8>,
    pub output: String,
    pub log: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "wrong exit code; the log:\n{}", self.log);
        self
    }

    #[track_caller]
    pub fn logs(self, text: &str) -> Self {
        assert!(self.log.contains(text), "{text:?} is not in the log:\n{}", self.log);
        self
    }

    /// Checks the counts in the summary that ends the log.
    #[track_caller]
    pub fn counts(self, counts: &str) -> Self {
        assert!(
            self.log.ends_with(&format!(": {counts}\n")),
            "expected {counts:?} to end:\n{}",
            self.log
        );
        self
    }
}

#[derive(Default)]
struct Collected {
    bytes: Vec<u8>,
    ended: bool,
}

#[derive(Clone, Default)]
struct Stream(Arc<(Mutex<Collected>, Condvar)>);

impl Stream {
    fn collect(pipe: Option<impl Read + Send + 'static>) -> Self {
        let stream = Self::default();
        let mut writer = stream.clone();
        std::thread::spawn(move || {
            // A terminal reports its end as an error.
            let _ = pipe.map(|mut pipe| std::io::copy(&mut pipe, &mut writer));
            writer.change(|collected| collected.ended = true);
        });
        stream
    }

    fn change(&self, change: impl FnOnce(&mut Collected)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    fn await_that(&self, happened: impl Fn(&Collected) -> bool) -> bool {
        let (collected, changed) = &*self.0;
        let waiting = |collected: &mut Collected| !collected.ended && !happened(collected);
        happened(
            &changed.wait_timeout_while(collected.lock().unwrap(), TIMEOUT, waiting).unwrap().0,
        )
    }

    #[track_caller]
    fn await_text(&self, text: &str, times: usize) {
        let seen = self.await_that(|collected| {
            String::from_utf8_lossy(&collected.bytes).matches(text).count() >= times
        });
        assert!(seen, "never saw {text:?} {times} times in:\n{:.3000}", self.text());
    }

    #[track_caller]
    fn await_end(&self) {
        assert!(
            self.await_that(|collected| collected.ended),
            "something still holds the tool's output open"
        );
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.0.lock().unwrap().bytes).into()
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.change(|collected| collected.bytes.extend_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
