//! Closing a file, with the errors that dropping it would ignore.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

/// A network disk may report only now that a write has failed, as when a quota is used up.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the file has given up its descriptor, so nothing else uses or closes it.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
