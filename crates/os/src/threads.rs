//! Starts threads, and lets any of them end the main thread's sleep.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::thread::{Builder, JoinHandle};

use crate::platform;

/// The main thread sleeps on the first descriptor, and other threads write to the second.
static CHANNEL: OnceLock<(OwnedFd, OwnedFd)> = OnceLock::new();

/// Returns an error if the system refuses, where the standard library would panic.
pub fn start_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new().name(name.into()).spawn(work).map_err(|error| {
        io::Error::other(format!("cannot start the {name} thread (see ulimit -u): {error}"))
    })
}

pub(crate) fn open_wake_channel() -> io::Result<()> {
    let ends = platform::wake_channel()?;
    CHANNEL.get_or_init(|| ends);
    Ok(())
}

/// Makes the main thread take another turn. Call it after handing that thread something.
pub fn wake() {
    if let Some((_, writer)) = CHANNEL.get() {
        // This fails only if the channel is full, and then the main thread will wake anyway.
        let _ = rustix::io::write(writer, &1u64.to_ne_bytes());
    }
}

/// The descriptor that [`wake`] makes readable. The main thread empties it after each sleep.
pub fn wake_descriptor() -> BorrowedFd<'static> {
    CHANNEL.get().expect("run_main has created the channel").0.as_fd()
}
