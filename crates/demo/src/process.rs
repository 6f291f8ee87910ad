//! Runs one of the real tools as a child process, and collects its output.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, UdpSocket};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use fanpipe_os::{Child, Command, Stdio};
use fanpipe_report::Kind;
use rustix::process::Signal;

/// Limits the lines kept for each process, because a lesson may be left running all day.
const MAX_LINES: usize = 100_000;

/// The command line of a tool. It is split at spaces, so no argument may contain one.
#[derive(Clone)]
pub struct ToolSpec {
    pub kind: Kind,
    pub name: String,
    /// The flags for its mode and endpoints, which a new tool of the same kind can copy.
    pub wiring: String,
    pub flags: String,
}

impl ToolSpec {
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

/// A tool that a lesson has started. It is killed when dropped.
pub struct ToolProcess {
    pub spec: ToolSpec,
    /// Each line that it has printed, with the time since the lesson began.
    pub lines: Vec<(Duration, String)>,
    pub is_running: bool,
    child: Child,
    printed: Receiver<(Instant, String)>,
}

impl ToolProcess {
    pub fn start(spec: ToolSpec) -> anyhow::Result<Self> {
        let line = spec.command_line();
        let mut words = line.split(' ');
        let program = std::env::current_exe()?.with_file_name(words.next().unwrap_or_default());
        let prepare = |command: &mut Command| {
            command.args(words).env("RUST_LOG", "error");
            command.env_remove("FANPIPE_MODE").env_remove("FANPIPE_PASSWORD_FILE");
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
        };
        let mut child = Child::start_dependent(&program, prepare).with_context(|| {
            format!("cannot run {}; build or install all the tools together", program.display())
        })?;

        let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, printed) = mpsc::sync_channel(MAX_LINES);
        fanpipe_os::start_thread("output", move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send((Instant::now(), line)))
        })?;
        Ok(Self { spec, lines: Vec::new(), is_running: true, child, printed })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid().as_raw_pid().cast_unsigned()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.child.signal(signal);
    }

    /// Collects new output, and checks whether the process has exited. `is_running` stays true
    /// until all of its output has been collected.
    pub fn poll(&mut self, epoch: Instant) -> anyhow::Result<()> {
        let status = self.child.try_wait()?.filter(|_| self.is_running);
        let next = || {
            if status.is_some() { self.printed.recv().ok() } else { self.printed.try_recv().ok() }
        };
        self.lines.extend(std::iter::from_fn(next).map(|(time, line)| (time - epoch, line)));
        self.lines.truncate(MAX_LINES);
        self.is_running &= status.is_none();
        if status.is_some_and(|status| status.code() == Some(2)) {
            let mut log = String::new();
            self.child
                .stderr
                .take()
                .map(|mut stderr| stderr.read_to_string(&mut log))
                .transpose()?;
            bail!("`{}` could not start: {}", self.spec.command_line(), log.trim());
        }
        Ok(())
    }

    /// The lines of its output that are numbers.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.lines.iter().filter_map(|(_, line)| line.parse().ok())
    }
}

impl Drop for ToolProcess {
    fn drop(&mut self) {
        self.child.kill();
    }
}

/// Returns a free loopback port and a UDP socket bound to the same number. The socket reserves the
/// port against other lessons, even while no tool is listening on it.
pub fn free_port() -> anyhow::Result<(u16, UdpSocket)> {
    // This range is below the ports that the kernel gives to outgoing connections.
    let candidates = std::iter::repeat_with(|| fastrand::u16(10_000..20_000)).take(1000);
    let reserve = |port| Some((port, UdpSocket::bind(("127.0.0.1", port)).ok()?));
    let mut reserved = candidates.filter_map(reserve);
    reserved
        .find(|(port, _)| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}
