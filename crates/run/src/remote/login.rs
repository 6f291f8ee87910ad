//! Logs in to one host, whatever the user's ssh settings are.
//!
//! The first attempt has no terminal, so that many hosts can start at once and Ctrl-C cannot reach
//! ssh. If ssh had a question, a second attempt gets the terminal to itself.
//!
//! A *master* is an ssh of the user's that lets others share its connection (`ControlMaster`).

use std::io::Write;
use std::time::{Duration, Instant};

use fanpipe_os::terminal::{in_foreground, leave_terminal_to};
use fanpipe_os::{Child, Command, Stdio, signals};
use humantime::format_duration;
use rustix::process::Signal;

use super::askpass::{self, HAS_A_QUESTION};
use super::permits::Permit;
use super::start_script::STARTED;
use crate::process::{Exit, WorkerProcess};
use crate::supervisor::{State, Supervisor};
use crate::timed_pipe::{Limit, STEP};

/// What is said when ssh or a proxy could have gone on by asking a question.
const NEEDS_AN_ANSWER: [&str; 4] =
    ["Host key verification failed", "Permission denied", HAS_A_QUESTION, "/dev/tty"];

/// What ssh says when the host, or the way to it, is down.
const IS_DOWN: [&str; 4] =
    ["connect to host", "Connection ", "_exchange_identification", "Broken pipe"];

/// What ssh says of a name that is probably mistyped.
const IS_UNKNOWN: [&str; 3] =
    ["Could not resolve hostname", "Name or service not known", "nodename nor servname"];

/// ssh exits with this if it failed itself.
const SSH_FAILED: i32 = 255;

/// After this long a login is reported as slow, and no longer holds up those of other hosts.
const SLOW: Duration = Duration::from_secs(5);

/// ssh gets at least this long to connect, however short `--connect-timeout` is.
const LEAST_TIMEOUT: Duration = Duration::from_secs(10);

/// ssh refuses times that do not fit in an `int`.
const MOST_SECONDS: u64 = 24 * 60 * 60;

/// The options that undo settings meant for interactive logins. Apart from the last, scp has them too.
const OPTIONS: [&str; 6] = [
    "RemoteCommand=none",
    // What it prints would be mixed with the worker's stdout.
    "PermitLocalCommand=no",
    // A second ssh could not bind the same ports.
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    // The end of the run would cut off the logins that shared its connection.
    "ControlMaster=no",
    // The cause of a failure is needed, and nothing else.
    "LogLevel=ERROR",
];

/// A process, or else how it ended.
pub type Attempt = anyhow::Result<Result<WorkerProcess, Exit>>;

#[derive(Clone)]
pub struct Login {
    command: String,
    connect_timeout: Duration,
    peer_timeout: Duration,
    /// Set once the link has been silent, as a master on a dead link may not notice for hours.
    pub avoids_master: bool,
}

impl Login {
    pub fn new(command: String, connect_timeout: Duration, peer_timeout: Duration) -> Self {
        let connect_timeout = connect_timeout.max(LEAST_TIMEOUT);
        Self { command, connect_timeout, peer_timeout, avoids_master: false }
    }

    /// It is a little longer than ssh's own limit, because ssh can name the cause.
    pub fn limit(&self) -> Duration {
        self.connect_timeout.saturating_add(Duration::from_secs(1))
    }

    /// Returns the process once `script` runs on the host. It gives `permit` back early if it is slow.
    pub fn log_in(
        &mut self,
        supervisor: &Supervisor,
        script: &[u8],
        permit: &mut Option<Permit<'_>>,
    ) -> Attempt {
        let mut exit = match self.without_terminal(supervisor, script, permit)? {
            Ok(process) => return Ok(Ok(process)),
            Err(exit) => exit,
        };
        *permit = None;
        if exit.has_timed_out {
            if !self.avoids_master && self.has_master(&supervisor.name) {
                self.avoids_master = true;
                return self.log_in(supervisor, script, permit);
            }
            let limit = format_duration(self.limit());
            exit.last_lines =
                format!("its login did not finish within {limit} (--connect-timeout)");
        } else if needs_an_answer(&exit) {
            // A new master may be the only way in.
            self.avoids_master = false;
            if in_foreground() {
                // After Ctrl-C no job would go to this host, so nobody should be asked about it.
                let ask = || (signals::received() == 0).then(|| self.ask(supervisor, script));
                return leave_terminal_to(ask).unwrap_or(Ok(Err(exit)));
            }
        }
        Ok(Err(exit))
    }

    fn without_terminal(
        &self,
        supervisor: &Supervisor,
        script: &[u8],
        permit: &mut Option<Permit<'_>>,
    ) -> Attempt {
        let mut command = self.ssh(self.avoids_master);
        let seconds = self.connect_timeout.as_secs().min(MOST_SECONDS);
        command.args(["-o", "BatchMode=yes", "-o", &format!("ConnectTimeout={seconds}")]);
        askpass::install(command.own_session())?;
        let mut process = start(command, supervisor, script)?;
        if has_started_within(SLOW, &mut process) {
            return Ok(Ok(process));
        }
        if process.has_timed_out() {
            *permit = None;
            if supervisor.state() == State::Starting {
                let (name, limit) = (&supervisor.name, format_duration(self.connect_timeout));
                log::info!(
                    "{name} has not answered yet, and gets up to {limit} (--connect-timeout)"
                );
            }
            if has_started_within(self.limit() - SLOW, &mut process) {
                return Ok(Ok(process));
            }
        }
        Ok(Err(process.wait()?))
    }

    /// A person may take any time to answer, so there is no limit. ssh's own would also run while a
    /// jump host's question is open.
    fn ask(&self, supervisor: &Supervisor, script: &[u8]) -> Attempt {
        // No master has helped. A jump host's ssh may still use one, and would then act on Ctrl-C even
        // if that were ignored.
        let mut command = self.ssh(true);
        command.args(["-o", "ConnectTimeout=0"]).block_interrupts();
        supervisor.set_in_touch();
        let mut process = start(command, supervisor, script)?;
        while !has_started_within(STEP, &mut process) {
            if !process.has_timed_out() {
                let exit = process.wait()?;
                if supervisor.is_ending() {
                    // The cursor is still behind the question.
                    let _ = std::io::stderr().write_all(b"\n");
                    let name = &supervisor.name;
                    log::info!("{name} was not used, as the run ended before ssh had its answer");
                }
                return Ok(Err(exit));
            }
            if signals::received() > 0 {
                supervisor.process.signal_family(Signal::TERM);
            }
        }
        Ok(Ok(process))
    }

    /// A master that is stopped does not even answer this.
    fn has_master(&self, host: &str) -> bool {
        let mut command = self.ssh(false);
        command.args(["-O", "check", host]).own_session();
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Child::start(&mut command).is_ok_and(|mut check| {
            check.wait_until(Instant::now() + SLOW);
            let status = check.try_wait();
            check.kill();
            status.is_ok_and(|status| status.is_none_or(|status| status.success()))
        })
    }

    /// ssh keeps the first value of an option, so those in `--ssh` win over these, and these over the
    /// user's configuration.
    fn ssh(&self, avoids_master: bool) -> Command {
        // The run decides when ssh ends. A jump host's ssh, which may be a master, is spared too.
        let script = format!(r#"trap '' HUP INT; exec {} "$@""#, self.command);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &script, "sh", "-T"]);
        // ssh gives a silent link up at about the time that the producer gives up its worker.
        let seconds = self.peer_timeout.as_secs().div_ceil(3).clamp(1, MOST_SECONDS);
        let interval = format!("ServerAliveInterval={seconds}");
        let options = OPTIONS.into_iter().chain([&*interval, "ServerAliveCountMax=3"]);
        for option in options.chain(avoids_master.then_some("ControlPath=none")) {
            command.args(["-o", option]);
        }
        command
    }
}

fn start(
    mut command: Command,
    supervisor: &Supervisor,
    script: &[u8],
) -> anyhow::Result<WorkerProcess> {
    anyhow::ensure!(!supervisor.is_ending(), "the run is over");
    command.args([&supervisor.name, "exec sh"]);
    let mut process = WorkerProcess::start(&mut command, &supervisor.process)?;
    process.write(script);
    Ok(process)
}

fn has_started_within(time: Duration, process: &mut WorkerProcess) -> bool {
    process.set_limit(Limit::Total(time));
    std::iter::from_fn(|| process.next_message()).any(|message| message == STARTED)
}

/// Whether a later attempt may succeed although nobody has changed anything.
pub fn is_host_down(exit: &Exit) -> bool {
    ssh_said(exit, &IS_DOWN) && !ssh_said(exit, &IS_UNKNOWN) && !needs_an_answer(exit)
}

fn needs_an_answer(exit: &Exit) -> bool {
    ssh_said(exit, &NEEDS_AN_ANSWER)
}

fn ssh_said(exit: &Exit, phrases: &[&str]) -> bool {
    has_ssh_failed(exit) && phrases.iter().any(|phrase| exit.last_lines.contains(phrase))
}

pub fn has_ssh_failed(exit: &Exit) -> bool {
    exit.status.code().is_none_or(|code| code == SSH_FAILED)
}
