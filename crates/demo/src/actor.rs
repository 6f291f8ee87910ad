//! One real tool in a lesson.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use fanpipe_core::report::Kind;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

/// A lesson may be left running all day.
const LINES_KEPT: usize = 100_000;

/// How to start a tool. No word in it holds a space.
#[derive(Clone)]
pub struct Part {
    pub kind: Kind,
    pub name: String,
    /// Its mode and its endpoints, which a new tool of its kind can copy.
    pub wiring: String,
    pub flags: String,
}

impl Part {
    pub fn producer(name: &str, wiring: &str, flags: impl Into<String>) -> Self {
        Self { kind: Kind::Producer, name: name.into(), wiring: wiring.into(), flags: flags.into() }
    }

    pub fn device(name: &str, wiring: &str, flags: impl Into<String>) -> Self {
        Self { kind: Kind::Device, ..Self::producer(name, wiring, flags) }
    }

    pub fn worker(number: usize, wiring: &str, flags: impl Into<String>) -> Self {
        Self { kind: Kind::Consumer, ..Self::producer(&format!("worker-{number}"), wiring, flags) }
    }

    pub fn binds(&self) -> bool {
        self.wiring.split(' ').any(|word| word == "-b")
    }

    pub fn command_line(&self) -> String {
        let Self { kind, name, wiring, flags } = self;
        format!("fanpipe-{} {wiring} --name {name} {flags}", kind.name()).trim_end().into()
    }
}

/// Killed when dropped.
pub struct Actor {
    pub part: Part,
    /// What it has printed, and when by the lesson's clock.
    pub lines: Vec<(Duration, String)>,
    pub is_running: bool,
    child: Child,
    printed: Receiver<(Instant, String)>,
}

impl Actor {
    pub fn start(part: Part) -> anyhow::Result<Self> {
        let line = part.command_line();
        let mut words = line.split(' ');
        let program = std::env::current_exe()?.with_file_name(words.next().unwrap_or_default());
        let mut command = Command::new(&program);
        command.args(words).env("RUST_LOG", "error");
        command.env_remove("FANPIPE_MODE").env_remove("FANPIPE_PASSWORD_FILE");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let lesson = rustix::process::getpid();
        let die_with_lesson = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            let is_orphan = rustix::process::getppid() != Some(lesson);
            if is_orphan { Err(std::io::ErrorKind::Interrupted.into()) } else { Ok(()) }
        };
        // SAFETY: between fork and exec this makes two system calls and nothing else.
        let mut child =
            unsafe { command.pre_exec(die_with_lesson) }.spawn().with_context(|| {
                format!("cannot run {}; build or install all the tools together", program.display())
            })?;

        let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, printed) = mpsc::sync_channel(LINES_KEPT);
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send((Instant::now(), line)))
        });
        Ok(Self { part, lines: Vec::new(), is_running: true, child, printed })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its number may be another's.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// Catches up with it. It counts as running until all its lines are here.
    pub fn advance(&mut self, epoch: Instant) -> anyhow::Result<()> {
        let status = self.child.try_wait()?.filter(|_| self.is_running);
        let next = || {
            if status.is_some() { self.printed.recv().ok() } else { self.printed.try_recv().ok() }
        };
        self.lines.extend(std::iter::from_fn(next).map(|(time, line)| (time - epoch, line)));
        self.lines.truncate(LINES_KEPT);
        self.is_running &= status.is_none();
        if status.is_some_and(|status| status.code() == Some(2)) {
            let mut log = String::new();
            self.child
                .stderr
                .take()
                .map(|mut stderr| stderr.read_to_string(&mut log))
                .transpose()?;
            bail!("`{}` could not start: {}", self.part.command_line(), log.trim());
        }
        Ok(())
    }

    /// The numbers among its lines.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.lines.iter().filter_map(|(_, line)| line.parse().ok())
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A loopback port, and a claim that keeps other lessons off it even while nothing is bound there.
pub fn free_port() -> anyhow::Result<(u16, UdpSocket)> {
    // Below the ports that the kernel hands to outgoing connections.
    let candidates = std::iter::repeat_with(|| fastrand::u16(10_000..20_000)).take(1000);
    let claim = |port| Some((port, UdpSocket::bind(("127.0.0.1", port)).ok()?));
    let mut claimed = candidates.filter_map(claim);
    claimed
        .find(|(port, _)| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}
