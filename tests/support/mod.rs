//! Starts tools in a temporary folder and waits for what they do.

mod tool;
mod wait;

use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

pub use rustix::process::Signal;
pub use tool::{Ended, Tool};
pub use wait::{TIMEOUT, eventually};

/// The temporary folder and the default mode that the tools of one test share.
pub struct Scene {
    folder: tempfile::TempDir,
    mode: &'static str,
}

impl Scene {
    pub fn new() -> Self {
        Self::in_mode("plain")
    }

    pub fn in_mode(mode: &'static str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), mode }
    }

    /// A scene whose tools are given no mode.
    pub fn in_default_mode() -> Self {
        // To the tools, an empty variable is unset.
        Self::in_mode("")
    }

    /// A command line such as `producer -c 7000`, with its standard streams piped.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(program(&words[0]));
        command.args(&words[1..]).current_dir(&self.folder);
        command
            .env("FANPIPE_MODE", self.mode)
            .env_remove("RUST_LOG")
            .env_remove("COLUMNS")
            .env_remove("FANPIPE_PASSWORD_FILE");
        command.env("XDG_STATE_HOME", self.path("state"));
        command.env("FANPIPE_RUN_DIR", self.path("run")).env_remove("FANPIPE_REPORT");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts a tool whose stdin stays open.
    pub fn start(&self, line: impl AsRef<str>) -> Tool {
        Tool::start(&mut self.command(line.as_ref()))
    }

    /// Starts a tool through a wrapper command that sets something up and then execs the tool.
    pub fn start_under(&self, wrapper: &str, line: &str) -> Tool {
        let (name, flags) = line.split_once(' ').unwrap();
        self.start(format!("{wrapper} {} {flags}", shlex::try_quote(program(name)).unwrap()))
    }

    /// Starts a tool with `input` on its stdin.
    pub fn feed(&self, line: impl AsRef<str>, input: impl Into<Vec<u8>>) -> Tool {
        let mut tool = self.start(line);
        tool.feed_and_close(std::io::Cursor::new(input.into()));
        tool
    }

    /// Starts a tool in the foreground of an 80x24 terminal, whose screen is then its output.
    pub fn start_on_terminal(&self, line: &str) -> Tool {
        Tool::start_on_terminal(self.command(line))
    }

    pub fn run(&self, line: impl AsRef<str>) -> Ended {
        self.feed(line, "").finish()
    }

    /// Gives a shell the command on the last line of the log, which sends saved messages again.
    #[track_caller]
    pub fn send_again(&self, ended: &Ended) -> Tool {
        let last_line = ended.log.lines().last().unwrap();
        let (_, command) =
            last_line.split_once("to send those messages again, run: ").expect(&ended.log);
        let tools = Path::new(env!("CARGO_BIN_EXE_fanpipe")).parent().unwrap();
        let mut shell = self.command("/bin/sh -c");
        Tool::start(shell.arg(format!("exec {command}")).env("PATH", tools))
    }

    /// Starts a device on free ports, and returns it with its input and its output.
    pub fn device(&self, flags: &str) -> (Tool, u16, u16) {
        let (input, output) = (free_port(), free_port());
        let device = self.start(format!("device -v --in {input} --out {output} {flags}"));
        device.await_log("listening for senders");
        (device, input, output)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Returns the text of a file, or an empty string if the file is missing.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

fn program(name: &str) -> &str {
    match name {
        "producer" => env!("CARGO_BIN_EXE_fanpipe-producer"),
        "device" => env!("CARGO_BIN_EXE_fanpipe-device"),
        "consumer" => env!("CARGO_BIN_EXE_fanpipe-consumer"),
        "gateway" => env!("CARGO_BIN_EXE_fanpipe-gateway"),
        "fanpipe" => env!("CARGO_BIN_EXE_fanpipe"),
        other => other,
    }
}

/// A loopback port that stays this test's own, even while nothing is bound to it.
pub fn free_port() -> u16 {
    // Binding the UDP port of the same number reserves it, also against other test processes.
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    // This range is below the ports that the kernel gives to outgoing connections.
    for port in 21000..32000 {
        if let Ok(claim) = UdpSocket::bind(("127.0.0.1", port))
            && TcpListener::bind(("127.0.0.1", port)).is_ok()
        {
            CLAIMS.lock().unwrap().push(claim);
            return port;
        }
    }
    panic!("no free port");
}

/// The numbers in `range`, one on each line.
pub fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// The lines of `text`, in numerical order.
pub fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.sort_by_key(|line| (line.len(), *line));
    lines.concat()
}

/// A zombie counts as ended: whether it gets reaped is up to the machine's init.
pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A stock ZeroMQ socket, as an outside program would have.
pub fn socket(kind: zmq::SocketType) -> zmq::Socket {
    let socket = zmq::Context::new().socket(kind).unwrap();
    socket.set_linger(0).unwrap();
    socket.set_rcvtimeo(TIMEOUT.as_millis() as i32).unwrap();
    socket
}

pub fn tcp(port: u16) -> String {
    format!("tcp://127.0.0.1:{port}")
}

/// The command line, with the clone's Python package and the `fanpipe` command in its reach.
#[allow(dead_code, reason = "only the suites that need Python use it")]
pub fn with_python_package(line: &str) -> String {
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_fanpipe")).with_file_name("");
    let path = format!("PATH={}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let package = concat!("PYTHONPATH=", env!("CARGO_MANIFEST_DIR"), "/python");
    format!("env {} {line}", shlex::try_join([&*path, package]).unwrap())
}
