//! A worker's link to its run: its stdin and stdout. The run is over when stdin ends.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanpipe_os::{signals, start_thread, wake};

use crate::process::{MARKER, READY};
use crate::socket::{copy, create_folder_of, remove_with_folder};

/// How long a persistent program gets to exit once the run is over.
pub const PROGRAM_GRACE: Duration = Duration::from_secs(10);

pub struct Link {
    stdin: File,
    stdout: File,
    /// On a remote host, the socket that stands in for the run's.
    listener: Option<Listener>,
}

/// What is left of a link once it has started.
pub struct OpenLink {
    has_gone: Arc<AtomicBool>,
    _listener: Option<Listener>,
}

impl OpenLink {
    pub fn has_run_gone(&self) -> bool {
        self.has_gone.load(Relaxed)
    }
}

/// Removes its socket and folder when dropped. The folder stays until then, so that no other user
/// can take a path that the consumer may dial again.
struct Listener(UnixListener, PathBuf);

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
        let connection = listener.as_ref().map(|listener| listener.0.accept()).transpose()?;
        listener.iter().try_for_each(|listener| fs::remove_file(&listener.1))?;
        stdout.write_all(format!("{MARKER}{READY}\n").as_bytes())?;

        let connection = connection.map(|(connection, _)| connection);
        if let Some(connection) = &connection {
            let (mut outgoing, mut stdout) = (connection.try_clone()?, stdout.try_clone()?);
            start_thread("stdout", move || copy(&mut outgoing, &mut stdout))?;
        }
        // The run takes the end of stdout for the end of this process.
        std::mem::forget(stdout);
        let has_gone = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&has_gone);
        start_thread("stdin", move || {
            match connection {
                Some(mut connection) => {
                    copy(&mut stdin, &mut connection);
                    let _ = connection.shutdown(Shutdown::Both);
                }
                None => copy(&mut stdin, &mut io::sink()),
            }
            flag.store(true, Relaxed);
            wake();
            std::thread::sleep(PROGRAM_GRACE);
            signals::stop_at_once();
        })?;
        Ok(OpenLink { has_gone, _listener: listener })
    }
}
