//! The run's socket, in a folder that only this user can enter.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use fanpipe_net::{Address, make_private};
use fanpipe_os::{Watchdog, random_id};

pub struct PrivateSocket {
    pub path: PathBuf,
    /// It removes the folder and the socket for reports if the run is killed.
    _watchdog: Watchdog,
}

impl PrivateSocket {
    /// It is not under `TMPDIR`, which may be too long for a socket's path.
    pub fn new_path() -> PathBuf {
        format!("/tmp/fanpipe-run-{:016x}/socket", random_id()).into()
    }

    pub fn create(path: PathBuf) -> anyhow::Result<Self> {
        create_folder_of(&path)?;
        make_private(Address::Ipc(path.to_string_lossy().into()));
        let (folder, reports) = (path.with_file_name(""), fanpipe_report::own_socket());
        let to_remove = Vec::from_iter(reports.as_deref().into_iter().chain([&*path, &*folder]));
        let watchdog = Watchdog::start(&to_remove).context("cannot start /bin/sh")?;
        Ok(Self { path, _watchdog: watchdog })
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

/// Whether the socket exists, in a folder of this user's. Once a cleaner has removed the folder,
/// anybody could make one of that name.
pub fn is_in_place(socket: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let is_ours = |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| found.uid() == user);
    socket.parent().is_some_and(is_ours) && is_ours(socket)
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
