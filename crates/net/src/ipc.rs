//! Binds an ipc path without harming what is there.
//!
//! Left to itself, libzmq deletes whatever the path names, be it a document or the socket of a
//! running device, and leaves its own socket file behind. Nor does it notice when a cleaner of
//! `/tmp` removes the file, after which no new peer can connect.

use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

/// How often a tool looks whether its socket file is still there.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Removes the socket file when dropped.
pub struct SocketFile {
    path: PathBuf,
    inode: Option<u64>,
    /// Whether only this user could enter its folder, which must then stay so.
    is_private: bool,
    next_check: Instant,
    has_warned: bool,
}

impl SocketFile {
    /// Calls `bind` if the path is free or holds only a dead socket.
    pub fn claim(path: &str, bind: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<Self> {
        let path = std::path::absolute(path)?;
        let _lock = path.parent().and_then(lock_folder);
        if let Ok(existing) = fs::symlink_metadata(&path) {
            ensure!(
                existing.file_type().is_socket(),
                "it exists and is not a socket; choose another path"
            );
            ensure!(
                is_dead_socket(&path),
                "it is already in use; bind once and connect the other tools to it, or choose another path"
            );
            fs::remove_file(&path)?;
        }
        bind()?;
        Ok(Self {
            inode: inode(&path),
            is_private: path.parent().is_some_and(is_private_folder),
            next_check: Instant::now() + CHECK_INTERVAL,
            has_warned: false,
            path,
        })
    }

    /// Calls `bind` again if the file has been removed. A tool that cannot do so keeps its present
    /// peers and tries again later, unless the socket `is_vital`.
    pub fn restore(
        &mut self,
        now: Instant,
        is_vital: bool,
        bind: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // A name in the abstract namespace has no file.
        if now < self.next_check || self.inode.is_none() {
            return Ok(());
        }
        self.next_check = now + CHECK_INTERVAL;
        let found = inode(&self.path);
        // A file that has taken the path may belong to a tool that is meant to replace this one.
        if found == self.inode || (found.is_some() && !is_vital) {
            return Ok(());
        }
        let restored = self.bind_again(bind).with_context(|| {
            format!("{} has been removed, and cannot be bound again", self.path.display())
        });
        match restored {
            Err(error) if !is_vital => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    log::warn!("{error:#}");
                }
                Ok(())
            }
            restored => restored,
        }
    }

    fn bind_again(&mut self, bind: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        if let Some(folder) = self.path.parent().filter(|_| self.is_private) {
            match DirBuilder::new().mode(0o700).create(folder) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
                _ => ensure!(
                    is_private_folder(folder),
                    "its folder is no longer private to this user"
                ),
            }
        }
        // The new file may get the old one's number, and must not be removed in its place.
        let mut new = Self::claim(&self.path.to_string_lossy(), bind)?;
        (self.inode, self.has_warned) = (new.inode.take().or(self.inode), false);
        log::debug!("{} had been removed, and is bound again", self.path.display());
        Ok(())
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if self.inode.is_some() && inode(&self.path) == self.inode {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Removes the file if it is a socket that a killed tool left behind, and returns whether it did.
pub fn remove_if_dead(path: &Path) -> bool {
    is_dead_socket(path) && {
        // A socket that is being bound looks dead for an instant.
        let _lock = path.parent().and_then(lock_folder);
        is_dead_socket(path) && fs::remove_file(path).is_ok()
    }
}

pub(crate) fn is_dead_socket(path: &Path) -> bool {
    // A live listener rejects a datagram socket for its type, without noticing the probe.
    let probe = UnixDatagram::unbound().and_then(|probe| probe.connect(path));
    probe.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        && fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
}

fn is_private_folder(folder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let is_private = |it: Metadata| it.is_dir() && it.uid() == user && it.mode() & 0o077 == 0;
    fs::symlink_metadata(folder).is_ok_and(is_private)
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|metadata| metadata.ino())
}

/// Locks the folder, so that two tools cannot both find a path free. A tool holds the lock only for
/// an instant. One that lasts for a second must belong to another program, so this gives up on it.
fn lock_folder(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    for _ in 0..200 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            locked => return locked.ok().map(|()| folder),
        }
    }
    None
}
