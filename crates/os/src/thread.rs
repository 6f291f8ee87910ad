//! Starts threads, with an error in place of a panic if the system refuses.

use std::io;
use std::thread::{Builder, JoinHandle};

pub fn start_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new().name(name.into()).spawn(work).map_err(|error| {
        io::Error::other(format!("cannot start the {name} thread (see ulimit -u): {error}"))
    })
}
