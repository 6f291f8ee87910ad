//! All the workers of a run.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_core::Halt;
use fanpipe_os::{signals, start_thread};
use rustix::process::Signal;

use crate::flags::RunConfig;
use crate::hosts::Host;
use crate::local::Local;
use crate::pause::pause_together;
use crate::remote::{Remote, Ssh};
use crate::socket::PrivateSocket;
use crate::supervisor::{Launcher, State, Supervisor};

/// When the run is cut short, a worker gets this long to kill its commands and exit.
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// At the end of a run, a worker that has no programs to wait for and takes this long is stuck.
const LONGEST_CLOSE: Duration = Duration::from_secs(10);

/// After this long the run says which workers it waits for. One that is not stuck has by then said
/// what it waits for itself.
const EXPLAIN_CLOSE_AFTER: Duration = Duration::from_secs(4);

pub struct Pool {
    supervisors: Vec<Arc<Supervisor>>,
    /// Whether other workers may come, so that the run should wait even with none of its own.
    is_open: bool,
    connect_timeout: Duration,
    is_persistent: bool,
    closing_since: Option<Instant>,
    has_explained_close: bool,
    _socket: PrivateSocket,
}

impl Pool {
    pub fn start(
        hosts: Vec<Host>,
        config: &RunConfig,
        socket: PrivateSocket,
    ) -> anyhow::Result<Self> {
        let ssh = Arc::new(Ssh::new(&config.hosts, config.worker.settings.peer_timeout));
        let path = socket.path.clone();
        let mut workers = Self {
            supervisors: Vec::new(),
            is_open: config.is_open,
            connect_timeout: config.hosts.connect_timeout,
            is_persistent: config.worker.command.persistent,
            closing_since: None,
            has_explained_close: false,
            _socket: socket,
        };
        let (mut local, mut remote) = (None, Vec::new());
        for host in hosts {
            let mut worker = config.worker.clone();
            worker.command.slots = host.slots.or(worker.command.slots);
            worker.settings.name = (!host.is_local()).then(|| host.name.clone());
            if let Some(program) = config.remote_program.as_ref().filter(|_| !host.is_local()) {
                worker.command.words[0] = program.clone();
            }
            let name = if host.is_local() { "this machine" } else { &host.name };
            let supervisor = Supervisor::new(name.into(), worker, path.clone());
            let mut launcher: Box<dyn Launcher> = if host.is_local() {
                local = Some(Arc::clone(&supervisor));
                Box::new(Local)
            } else {
                remote.push(Arc::clone(&supervisor));
                Box::new(Remote::new(Arc::clone(&ssh)))
            };
            workers.supervisors.push(Arc::clone(&supervisor));
            start_thread("host", move || supervisor.supervise(&mut *launcher))?;
        }
        pause_together(local, remote)?;
        Ok(workers)
    }

    /// Fails if no worker can be expected any more.
    pub fn check(&self, now: Instant) -> Result<(), Halt> {
        // After Ctrl-C the run ends anyway, and that key may be why ssh gave up at a question.
        if self.is_open || signals::received() > 0 {
            return Ok(());
        }
        if self.is_empty() {
            return Err(Halt::Refused(anyhow!("no machine is left to run the jobs")));
        }
        if self.supervisors.iter().all(|it| is_lost_for(it, self.connect_timeout, now)) {
            let time = humantime::format_duration(self.connect_timeout);
            let error = anyhow!("no host has been in reach for {time} (--connect-timeout)");
            let has_begun = self.supervisors.iter().any(|it| it.has_worked());
            return Err(if has_begun { error.into() } else { Halt::Refused(error) });
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.supervisors.iter().all(|supervisor| supervisor.state() == State::Gone)
    }

    pub fn expect_end(&self) {
        self.supervisors.iter().for_each(|supervisor| supervisor.expect_end());
    }

    /// How many workers are waiting for their programs to end.
    pub fn finishing(&self) -> u64 {
        let is_finishing = |it: &&Arc<Supervisor>| it.is_ending() && it.state() == State::Ready;
        if self.is_persistent {
            self.supervisors.iter().filter(is_finishing).count() as u64
        } else {
            0
        }
    }

    pub fn bad_ends(&self) -> u64 {
        self.supervisors.iter().map(|supervisor| supervisor.bad_ends()).sum()
    }

    /// Stops the workers, and is ready once those that were working have exited.
    pub fn close(&mut self, now: Instant) -> Poll<()> {
        let waited = now - *self.closing_since.get_or_insert(now);
        let is_overdue = !self.is_persistent && waited > LONGEST_CLOSE;
        self.supervisors.iter().for_each(|supervisor| supervisor.stop());
        let working = self.supervisors.iter().filter(|it| it.state() == State::Ready);
        let names = Vec::from_iter(working.map(|it| it.name.as_str()));
        if names.is_empty() || is_overdue {
            return Poll::Ready(());
        }
        if waited > EXPLAIN_CLOSE_AFTER && !std::mem::replace(&mut self.has_explained_close, true) {
            log::warn!(
                "waiting for the worker on {} to end its programs and exit; pressing Ctrl-C twice \
                 kills them",
                names.join(" and ")
            );
        }
        Poll::Pending
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.supervisors.iter().for_each(|supervisor| supervisor.stop_at_once());
        let deadline = Instant::now() + EXIT_GRACE;
        for supervisor in &self.supervisors {
            if supervisor.state() == State::Ready && !supervisor.await_end(deadline) {
                supervisor.process.signal(Signal::KILL);
            }
        }
    }
}

fn is_lost_for(supervisor: &Supervisor, time: Duration, now: Instant) -> bool {
    match supervisor.state() {
        State::Lost(since) if !supervisor.is_in_touch() => {
            now.saturating_duration_since(since) >= time
        }
        state => state == State::Gone,
    }
}
