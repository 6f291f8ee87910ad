//! One ssh connection for each host. Its stdin and stdout are joined to the run's socket.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::anyhow;
use fanpipe_os::start_thread;

use super::login::{Attempt, Login, has_ssh_failed, is_host_down};
use super::permits::Permits;
use super::start_script::{self, Binary, CONFIG, COPY};
use crate::feed::Feed;
use crate::files;
use crate::flags::HostFlags;
use crate::process::{Exit, READY, WorkerProcess};
use crate::socket::copy;
use crate::supervisor::{Launcher, Supervisor};
use crate::timed_pipe::Limit;

/// By default sshd starts to refuse connections once ten are logging in, as on a jump host.
const MOST_STARTING: usize = 8;

/// A silent link is closed this long after the producer has given up its worker. A worker reports
/// every second, so this is enough even with the shortest `--peer-timeout`.
const SILENCE_MARGIN: Duration = Duration::from_secs(2);

/// What the hosts of a run share.
pub struct Ssh {
    login: Login,
    workdir: Option<PathBuf>,
    longest_silence: Duration,
    binary: OnceLock<anyhow::Result<Binary>>,
    starting: Permits,
}

impl Ssh {
    pub fn new(flags: &HostFlags, peer_timeout: Duration) -> Self {
        Self {
            login: Login::new(flags.ssh.clone(), flags.connect_timeout, peer_timeout),
            workdir: flags.workdir.clone(),
            longest_silence: peer_timeout.saturating_add(SILENCE_MARGIN),
            binary: OnceLock::new(),
            starting: Permits::new(MOST_STARTING),
        }
    }

    /// Returns the process once its worker is ready.
    fn start(&self, login: &mut Login, supervisor: &Supervisor) -> Attempt {
        let binary =
            self.binary.get_or_init(Binary::read).as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let workdir = self.workdir.clone().map_or_else(std::env::current_dir, Ok)?;
        let script = start_script::compose(binary, &workdir);
        let mut permit = Some(self.starting.take());
        let mut process = match login.log_in(supervisor, &script, &mut permit)? {
            Ok(process) => process,
            Err(exit) => return Ok(Err(exit)),
        };
        supervisor.set_in_touch();
        process.set_limit(Limit::Silence(login.limit()));
        loop {
            match process.next_message().as_deref() {
                Some(READY) => return Ok(Ok(process)),
                Some(CONFIG) => {
                    process.write(&supervisor.config.to_line()?);
                    if let Err(error) = files::send_once(&supervisor.config, &mut process) {
                        process.wait()?;
                        return Err(error);
                    }
                }
                Some(COPY) => process.write(&binary.bytes),
                _ => break,
            }
        }
        let mut exit = process.wait()?;
        if exit.has_timed_out {
            (exit.last_lines, exit.is_host_down) = ("it fell silent after the login".into(), true);
        }
        Ok(Err(exit))
    }

    /// Copies bytes both ways until the worker has gone, or its link is silent.
    fn carry(&self, mut process: WorkerProcess, supervisor: &Supervisor) -> anyhow::Result<Exit> {
        let socket =
            supervisor.await_socket().and_then(|()| Ok(UnixStream::connect(&supervisor.socket)?));
        if let (Ok(socket), Some(mut feed)) = (socket, process.stdin.take().map(Feed::new)) {
            let (mut outgoing, to_close) = (socket.try_clone()?, socket.try_clone()?);
            let (keep_open, released) = mpsc::channel::<()>();
            supervisor.set_pauser(feed.pauser());
            start_thread("ssh", move || {
                copy(&mut outgoing, &mut feed);
                feed.finish();
                let _ = released.recv();
            })?;
            supervisor.set_ready(move || {
                let _held_until_dropped = &keep_open;
                let _ = to_close.shutdown(Shutdown::Read);
            });
            process.set_limit(Limit::Silence(self.longest_silence));
            copy(&mut process.stdout, &mut &socket);
            let _ = socket.shutdown(Shutdown::Both);
        }
        // Programs that are saving their work may keep the worker from the processor for a while.
        if supervisor.is_ending() {
            process.set_limit(Limit::Silence(self.login.limit()));
        }
        Ok(process.wait()?)
    }
}

/// Starts the worker on one host.
pub struct Remote {
    ssh: Arc<Ssh>,
    login: Login,
}

impl Remote {
    pub fn new(ssh: Arc<Ssh>) -> Self {
        Self { login: ssh.login.clone(), ssh }
    }
}

impl Launcher for Remote {
    fn run(&mut self, supervisor: &Supervisor) -> anyhow::Result<Exit> {
        let exit = match self.ssh.start(&mut self.login, supervisor)? {
            Ok(process) => self.ssh.carry(process, supervisor)?,
            Err(exit) => Exit { is_host_down: exit.is_host_down || is_host_down(&exit), ..exit },
        };
        self.login.avoids_master |= exit.has_timed_out;
        Ok(Exit { is_from_ssh: has_ssh_failed(&exit), ..exit })
    }
}
