//! The run's socket, in a folder that only this user can enter.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use fanpipe_net::{Address, make_private};
use fanpipe_os::random_id;

/// Removes the sockets and the folder once its stdin closes, even if the run was killed.
const CLEAN_UP: &str = r#"trap '' HUP INT TERM; read -r _; rm -f -- "$1" "$2"; rmdir -- "${1%/*}""#;

pub struct PrivateSocket {
    pub path: PathBuf,
    _cleaner: Child,
}

impl PrivateSocket {
    /// It is not under `TMPDIR`, which may be too long for a socket's path.
    pub fn new_path() -> PathBuf {
        format!("/tmp/fanpipe-run-{:016x}/socket", random_id()).into()
    }

    pub fn create(path: PathBuf) -> anyhow::Result<Self> {
        create_folder_of(&path)?;
        make_private(Address::Ipc(path.to_string_lossy().into()));
        let mut cleaner = Command::new("/bin/sh");
        cleaner
            .args(["-c", CLEAN_UP, "sh"])
            .arg(&path)
            .arg(fanpipe_report::own_socket().unwrap_or_default());
        cleaner.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self {
            _cleaner: fanpipe_os::platform::spawn(&mut cleaner).context("cannot start /bin/sh")?,
            path,
        })
    }
}

impl Drop for PrivateSocket {
    fn drop(&mut self) {
        remove_with_folder(&self.path);
    }
}

pub fn create_folder_of(socket: &Path) -> anyhow::Result<()> {
    let folder = socket.with_file_name("");
    DirBuilder::new()
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))
}

pub fn remove_with_folder(socket: &Path) {
    let _ = fs::remove_file(socket);
    let _ = fs::remove_dir(socket.with_file_name(""));
}

/// Copies until either end is closed. `io::copy` would use `splice`, which locks a pipe while it
/// waits on a socket, so that the pipe's reader could not even poll it.
pub fn copy(from: &mut impl Read, to: &mut impl Write) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer) {
            Ok(length @ 1..) if to.write_all(&buffer[..length]).is_ok() => {}
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}
