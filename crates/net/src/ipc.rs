//! Binds an ipc path without harming what is there.
//!
//! Left to itself, libzmq deletes whatever the path names, be it a document or the socket of a
//! running device, and leaves its own socket file behind.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;

/// Removes the socket file when dropped.
pub struct SocketFile {
    path: PathBuf,
    inode: Option<u64>,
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
        Ok(Self { inode: inode(&path), path })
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
