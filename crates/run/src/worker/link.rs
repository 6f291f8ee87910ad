//! A worker's link to its run: its stdin and stdout. The run has gone when stdin ends.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::ensure;
use fanpipe_os::{logging, signals, start_thread, wake};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::feed;
use crate::process::{LONGEST_LINE, MARKER, READY, REPORT};
use crate::socket::{copy, create_folder_of, remove_with_folder};

/// A worker that is still there this long after its run has gone is stuck in closing.
const LONGEST_EXIT: Duration = Duration::from_secs(2);

pub struct Link {
    stdin: File,
    stdout: File,
    /// On a remote host, the socket that stands in for the run's.
    listener: Option<Listener>,
}

/// What is left of a link once it has started.
pub struct OpenLink {
    state: Arc<State>,
    _listener: Option<Listener>,
}

#[derive(Default)]
struct State {
    is_over: AtomicBool,
    has_run_gone: AtomicBool,
}

impl State {
    fn set_over(&self) {
        self.is_over.store(true, Relaxed);
        wake();
    }
}

impl OpenLink {
    /// Whether no more jobs will come, so that the worker should finish.
    pub fn is_over(&self) -> bool {
        self.state.is_over.load(Relaxed)
    }

    pub fn set_over(&self) {
        self.state.set_over();
    }

    /// Whether nobody waits for the worker any more, so that it must stop at once.
    pub fn has_run_gone(&self) -> bool {
        self.state.has_run_gone.load(Relaxed)
    }
}

/// Removes its socket and folder when dropped. The folder stays until then, so that no other user
/// can take a path that the consumer may dial again.
struct Listener(UnixListener, PathBuf);

impl Listener {
    /// Takes the consumer's connection, and removes the socket, which is of no more use.
    fn accept(&self) -> anyhow::Result<UnixStream> {
        let pause = Timespec { tv_sec: 1, tv_nsec: 0 };
        while !matches!(poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&pause)), Ok(1..)) {
            ensure!(self.1.exists(), "something has removed {}", self.1.display());
        }
        let (connection, _) = self.0.accept()?;
        let _ = fs::remove_file(&self.1);
        Ok(connection)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        remove_with_folder(&self.1);
    }
}

impl Link {
    /// Takes stdin and stdout away from the rest of the process. With `listen_on`, the one
    /// connection that is made there will be carried on them.
    pub fn open(listen_on: Option<PathBuf>) -> anyhow::Result<Self> {
        let stdin = io::stdin().as_fd().try_clone_to_owned()?.into();
        let stdout = io::stdout().as_fd().try_clone_to_owned()?.into();
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        let listen = |path: PathBuf| -> anyhow::Result<_> {
            create_folder_of(&path)?;
            Ok(Listener(UnixListener::bind(&path)?, path))
        };
        Ok(Self { stdin, stdout, listener: listen_on.map(listen).transpose()? })
    }

    /// Tells the run that this worker is ready.
    pub fn start(self) -> anyhow::Result<OpenLink> {
        let Self { mut stdin, mut stdout, listener } = self;
        let connection = listener.as_ref().map(Listener::accept).transpose()?;
        stdout.write_all(format!("{MARKER}{READY}\n").as_bytes())?;

        let state = Arc::new(State::default());
        if let Some(connection) = &connection {
            let (mut outgoing, mut stdout) = (connection.try_clone()?, stdout.try_clone()?);
            fanpipe_report::forward_reports(send_report);
            let state = Arc::clone(&state);
            start_thread("stdout", move || {
                copy(&mut outgoing, &mut stdout);
                // The consumer cannot dial again, so the run has to start a new worker.
                state.set_over();
            })?;
        }
        // The run takes the end of stdout for the end of this process.
        std::mem::forget(stdout);
        let shared = Arc::clone(&state);
        start_thread("stdin", move || {
            match connection {
                Some(mut connection) => {
                    feed::unpack(&mut stdin, &mut connection);
                    let _ = connection.shutdown(Shutdown::Both);
                }
                None => _ = feed::unpack(&mut stdin, &mut io::sink()),
            }
            shared.set_over();
            feed::await_end(&mut stdin);
            shared.has_run_gone.store(true, Relaxed);
            wake();
            std::thread::sleep(LONGEST_EXIT);
            signals::stop_at_once();
        })?;
        Ok(OpenLink { state, _listener: listener })
    }
}

/// Reports go on stderr, since stdout is taken. They also show the run that the link is alive.
fn send_report(json: &[u8]) {
    let line = [MARKER.as_bytes(), REPORT.as_bytes(), json, b"\n"].concat();
    if line.len() as u64 <= LONGEST_LINE {
        logging::enqueue(move || drop(io::stderr().write_all(&line)));
    }
}
