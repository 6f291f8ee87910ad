//! Keeps one machine's worker running, on a thread of its own.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fanpipe_os::{Signaller, wake};
use fanpipe_protocol::DoublingDelay;
use rustix::process::Signal;

use crate::feed::Pauser;
use crate::process::Exit;
use crate::socket::is_in_place;
use crate::worker::{FAILED, REFUSED, REFUSED_AND_FAILED, WorkerConfig};

/// The pause before a lost worker is started again. It doubles with each start that fails.
const PAUSE: DoublingDelay =
    DoublingDelay::new(Duration::from_millis(100), Duration::from_secs(30));

/// The pause also doubles when a worker is lost within this time of its start, but then only up to
/// this time. That limit is low because a job, and not the machine, may be what kills the workers.
const SHORT_LIFE: Duration = Duration::from_secs(2);

/// The longest pause for a host that is down. It refuses no login, so frequent attempts do no harm.
const LONGEST_PAUSE_WHILE_DOWN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Starting,
    Ready,
    /// It has been out of reach since this time, and is being tried again.
    Lost(Instant),
    /// It is left out, or the run is over.
    Gone,
}

/// A way to start a worker.
pub trait Launcher: Send {
    /// Starts a worker, calls `Supervisor::set_ready` once it is, and waits for its end.
    fn run(&mut self, supervisor: &Supervisor) -> anyhow::Result<Exit>;
}

pub struct Supervisor {
    /// What messages call the machine.
    pub name: String,
    pub config: WorkerConfig,
    pub socket: PathBuf,
    pub process: Signaller,
    shared: Mutex<Shared>,
    changed: Condvar,
}

struct Shared {
    state: State,
    is_ending: bool,
    /// See `set_ready`.
    finish: Option<Box<dyn FnMut() + Send>>,
    is_told_to_finish: bool,
    pauser: Option<Pauser>,
    has_worked: bool,
    is_in_touch: bool,
    bad_ends: u64,
}

impl Supervisor {
    pub fn new(name: String, config: WorkerConfig, socket: PathBuf) -> Arc<Self> {
        let shared = Mutex::new(Shared {
            state: State::Starting,
            is_ending: false,
            finish: None,
            is_told_to_finish: false,
            pauser: None,
            has_worked: false,
            is_in_touch: false,
            bad_ends: 0,
        });
        Arc::new(Self {
            name,
            config,
            socket,
            process: Signaller::default(),
            shared,
            changed: Condvar::new(),
        })
    }

    /// Returns when the run ends, or the machine is left out.
    pub fn supervise(&self, launcher: &mut dyn Launcher) {
        let mut pause = PAUSE.first;
        while !self.is_ending() {
            let started = Instant::now();
            let exit = launcher.run(self);
            self.shared().is_in_touch = false;
            let (name, state) = (&self.name, self.state());
            let is_down = exit.as_ref().is_ok_and(|exit| exit.is_host_down);
            let code = exit.as_ref().ok().and_then(|exit| u8::try_from(exit.status.code()?).ok());
            let is_refusal = matches!(code, Some(REFUSED | REFUSED_AND_FAILED));
            let is_from_ssh = exit.as_ref().is_ok_and(|exit| exit.is_from_ssh);
            let lost = if is_from_ssh { "the ssh connection to" } else { "the worker on" };
            let cause = match exit {
                Ok(exit) if state == State::Ready && exit.has_timed_out => {
                    "its link is silent".into()
                }
                Ok(exit) if state == State::Ready || exit.last_lines.is_empty() => {
                    exit.status.to_string()
                }
                Ok(exit) => exit.last_lines,
                Err(error) => format!("{error:#}"),
            };
            if state == State::Ready && self.config.command.persistent {
                self.judge_end(code, &cause);
            }
            match state {
                _ if self.is_ending() => break,
                _ if is_refusal || !(is_down || self.has_worked()) => {
                    let cause = cause.replace(&format!("{name}: error: "), "");
                    log::warn!("{name} is left out: {cause}");
                    break;
                }
                State::Ready => {
                    log::warn!("{lost} {name} has gone ({cause}), and is started again");
                    self.set_state(State::Lost(Instant::now()));
                    pause = if started.elapsed() < SHORT_LIFE {
                        DoublingDelay { longest: SHORT_LIFE, ..PAUSE }.after(pause)
                    } else {
                        PAUSE.first
                    };
                }
                State::Starting => {
                    log::warn!("{name} is out of reach, and will be tried again: {cause}");
                    self.set_state(State::Lost(started));
                }
                _ => {
                    log::debug!("{name} is still out of reach: {cause}");
                    let longest = if is_down { LONGEST_PAUSE_WHILE_DOWN } else { PAUSE.longest };
                    pause = DoublingDelay { longest, ..PAUSE }.after(pause);
                }
            }
            drop(self.changed.wait_timeout_while(self.shared(), pause, |shared| !shared.is_ending));
        }
        self.set_state(State::Gone);
    }

    /// Counts a worker whose programs have ended badly, or which was lost while they ended.
    fn judge_end(&self, code: Option<u8>, cause: &str) {
        match code {
            Some(0 | REFUSED) => return,
            Some(FAILED | REFUSED_AND_FAILED) => {}
            _ if !self.is_ending() => return,
            _ => log::error!(
                "the worker on {} has gone ({cause}) before its programs had ended",
                self.name
            ),
        }
        self.shared().bad_ends += 1;
    }

    pub fn bad_ends(&self) -> u64 {
        self.shared().bad_ends
    }

    /// If a cleaner has removed the run's socket, the main thread soon binds it again or gives up.
    pub fn await_socket(&self) -> anyhow::Result<()> {
        while !is_in_place(&self.socket) {
            anyhow::ensure!(!self.is_ending(), "the run is over");
            std::thread::sleep(PAUSE.first);
        }
        Ok(())
    }

    /// The host has answered, or a person is answering ssh. Until this attempt ends, the host does not
    /// count as out of reach.
    pub fn set_in_touch(&self) {
        self.shared().is_in_touch = true;
    }

    pub fn is_in_touch(&self) -> bool {
        self.shared().is_in_touch
    }

    /// Whether a worker has ever been ready.
    pub fn has_worked(&self) -> bool {
        self.shared().has_worked
    }

    pub fn set_pauser(&self, pauser: Pauser) {
        self.shared().pauser = Some(pauser);
    }

    /// Only a remote worker that is ready has one.
    pub fn pauser(&self) -> Option<Pauser> {
        self.shared().pauser.clone()
    }

    /// Calling `finish` must tell the worker to finish, and dropping it must then close its stdin.
    pub fn set_ready(&self, mut finish: impl FnMut() + Send + 'static) {
        let mut shared = self.shared();
        if shared.is_ending {
            return finish();
        }
        if let State::Lost(_) = shared.state {
            log::info!(
                "{} {}",
                self.name,
                if shared.has_worked { "is back" } else { "has joined" }
            );
        }
        (shared.state, shared.has_worked) = (State::Ready, true);
        shared.finish = Some(Box::new(finish));
    }

    /// From now on no worker is started, and the end of one is no surprise.
    pub fn expect_end(&self) {
        self.shared().is_ending = true;
        self.changed.notify_all();
    }

    /// Tells a ready worker to finish, and kills one that is still starting.
    pub fn stop(&self) {
        self.expect_end();
        let mut shared = self.shared();
        let was_told = std::mem::replace(&mut shared.is_told_to_finish, true);
        match shared.state {
            State::Ready if was_told => {}
            State::Ready => shared.finish.iter_mut().for_each(|finish| finish()),
            _ => self.process.signal_family(Signal::TERM),
        }
    }

    /// Makes the worker kill whatever it still runs, and exit.
    pub fn stop_at_once(&self) {
        self.stop();
        self.shared().finish = None;
    }

    /// Returns whether the thread has finished by `deadline`.
    pub fn await_end(&self, deadline: Instant) -> bool {
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self
            .changed
            .wait_timeout_while(self.shared(), left, |shared| shared.state != State::Gone);
        waited.is_ok_and(|(shared, _)| shared.state == State::Gone)
    }

    pub fn state(&self) -> State {
        self.shared().state
    }

    pub fn is_ending(&self) -> bool {
        self.shared().is_ending
    }

    fn set_state(&self, state: State) {
        let mut shared = self.shared();
        (shared.state, shared.finish, shared.pauser) = (state, None, None);
        self.changed.notify_all();
        wake();
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().expect("no holder panics")
    }
}
