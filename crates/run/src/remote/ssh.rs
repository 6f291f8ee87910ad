//! One ssh connection for each host. Its stdin and stdout are joined to the run's socket.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::anyhow;
use fanpipe_os::terminal::{in_foreground, leave_terminal_to};
use fanpipe_os::{Command, signals, start_thread};
use rustix::process::Signal;

use super::permits::Permits;
use super::start_script::{self, Binary, CONFIG, COPY, STARTED};
use crate::feed::Feed;
use crate::flags::HostFlags;
use crate::process::{Exit, READY, WorkerProcess};
use crate::socket::copy;
use crate::supervisor::{Launcher, Supervisor};

/// By default sshd starts to refuse connections once ten are logging in, as on a jump host.
const MOST_STARTING: usize = 8;

/// What ssh says when it could have gone on by asking a question.
const NEEDS_AN_ANSWER: [&str; 2] = ["Host key verification failed", "Permission denied"];

/// ssh exits with this if it failed itself.
const SSH_FAILED: i32 = 255;

pub struct Ssh {
    command: String,
    workdir: Option<PathBuf>,
    peer_timeout: Duration,
    /// How long a login may take on top of the time that ssh has to connect.
    login_timeout: Duration,
    binary: OnceLock<anyhow::Result<Binary>>,
    starting: Permits,
}

impl Ssh {
    pub fn new(flags: &HostFlags, peer_timeout: Duration) -> Self {
        Self {
            command: flags.ssh.clone(),
            workdir: flags.workdir.clone(),
            peer_timeout,
            login_timeout: flags.connect_timeout,
            binary: OnceLock::new(),
            starting: Permits::new(MOST_STARTING),
        }
    }

    /// Returns the process once its worker is ready, or else how it ended.
    fn start(
        &self,
        supervisor: &Supervisor,
        may_ask: bool,
    ) -> anyhow::Result<Result<WorkerProcess, Exit>> {
        let binary =
            self.binary.get_or_init(Binary::read).as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let workdir = self.workdir.clone().map_or_else(std::env::current_dir, Ok)?;
        anyhow::ensure!(!supervisor.is_ending(), "the run is over");
        let mut process = WorkerProcess::start(
            &mut self.command(&supervisor.name, may_ask),
            &supervisor.process,
        )?;
        let script = start_script::compose(binary, &workdir);
        // A person may take any time to answer a question.
        let limit = if may_ask {
            Duration::MAX
        } else {
            self.connect_timeout().saturating_add(self.login_timeout)
        };
        if !logs_in_within(limit, &mut process, &script, supervisor)? {
            process.wait()?;
            let limit = humantime::format_duration(limit);
            anyhow::bail!("its login did not finish within {limit} (--connect-timeout)");
        }
        loop {
            match process.next_message().as_deref() {
                Some(READY) => return Ok(Ok(process)),
                Some(CONFIG) => process.write(&supervisor.config.to_line()?),
                Some(COPY) => process.write(&binary.bytes),
                _ => return Ok(Err(process.wait()?)),
            }
        }
    }

    fn ask(&self, supervisor: &Supervisor) -> anyhow::Result<Result<WorkerProcess, Exit>> {
        let started = self.start(supervisor, true)?;
        if started.is_err() && supervisor.is_ending() {
            // The cursor is still behind the question.
            let _ = std::io::stderr().write_all(b"\n");
            log::info!(
                "{} was not used, as the run ended before ssh had its answer",
                supervisor.name
            );
        }
        Ok(started)
    }

    fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.peer_timeout.as_secs().max(10))
    }

    fn command(&self, host: &str, may_ask: bool) -> Command {
        // ssh must stay in the terminal's foreground to ask questions, and so would get its Ctrl-C
        // and its hang-up.
        let script = format!(r#"trap '' HUP INT; exec {} "$@""#, self.command);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &script, "sh", "-T"]);
        // ssh gives a silent link up at about the time that the producer gives up its worker.
        let seconds = self.peer_timeout.as_secs();
        let options = [
            // ssh refuses our command if the user's configuration has one for interactive logins.
            "RemoteCommand=none".into(),
            format!("ConnectTimeout={}", self.connect_timeout().as_secs()),
            format!("ServerAliveInterval={}", seconds.div_ceil(3).max(1)),
        ];
        for option in options.into_iter().chain((!may_ask).then(|| "BatchMode=yes".into())) {
            command.arg("-o").arg(option);
        }
        command.args([host, "exec sh"]);
        command
    }
}

impl Launcher for Ssh {
    fn run(&self, supervisor: &Supervisor) -> anyhow::Result<Exit> {
        let permit = self.starting.take();
        let mut started = self.start(supervisor, false)?;
        drop(permit);
        if started.as_ref().is_err_and(needs_an_answer) && in_foreground() {
            // After Ctrl-C no job would go to this host, so nobody should be asked about it.
            let ask = || (signals::received() == 0).then(|| self.ask(supervisor));
            started = leave_terminal_to(ask).transpose()?.unwrap_or(started);
        }
        match started {
            Ok(process) => carry(process, supervisor),
            Err(exit) => Ok(exit),
        }
    }
}

/// Sends the script, and waits until it runs or ssh has ended. If that takes too long, as with a
/// login script that waits for input, this ends ssh and returns false.
fn logs_in_within(
    limit: Duration,
    process: &mut WorkerProcess,
    script: &[u8],
    supervisor: &Supervisor,
) -> std::io::Result<bool> {
    let (waiting, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let watchdog = std::thread::Builder::new().spawn_scoped(scope, move || {
            let is_late = ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            if is_late {
                supervisor.process.signal(Signal::TERM);
            }
            !is_late
        })?;
        process.write(script);
        while process.next_message().is_some_and(|message| message != STARTED) {}
        drop(waiting);
        Ok(watchdog.join().expect("it does not panic"))
    })
}

fn needs_an_answer(exit: &Exit) -> bool {
    exit.status.code() == Some(SSH_FAILED)
        && NEEDS_AN_ANSWER.iter().any(|words| exit.last_lines.contains(words))
}

/// Copies bytes both ways until the worker has gone.
fn carry(mut process: WorkerProcess, supervisor: &Supervisor) -> anyhow::Result<Exit> {
    let socket =
        supervisor.await_socket().and_then(|()| Ok(UnixStream::connect(&supervisor.socket)?));
    if let (Ok(socket), Some(mut feed)) = (socket, process.stdin.take().map(Feed)) {
        let (mut outgoing, to_close) = (socket.try_clone()?, socket.try_clone()?);
        let (keep_open, released) = mpsc::channel::<()>();
        start_thread("ssh", move || {
            copy(&mut outgoing, &mut feed);
            feed.finish();
            let _ = released.recv();
        })?;
        supervisor.set_ready(move || {
            let _held_until_dropped = &keep_open;
            let _ = to_close.shutdown(Shutdown::Read);
        });
        copy(&mut process.stdout, &mut &socket);
        let _ = socket.shutdown(Shutdown::Both);
    }
    Ok(process.wait()?)
}
