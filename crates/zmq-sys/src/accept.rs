//! Makes libzmq's listeners turn new connections away before file descriptors run out.
//!
//! With no descriptor left, libzmq spins on a TCP port and aborts on an ipc one. It accepts on its
//! own thread, faster than a monitor can tell us, and offers no hook there. So `build.rs` compiles
//! it to call the function below in place of `accept`.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::{Mutex, Once, PoisonError};
use std::time::Duration;

use libc::{sockaddr, socklen_t};
use rustix::process::{Resource, getrlimit};

/// This many descriptors are kept for files, commands and the spool, or a quarter of a low limit.
const KEPT_FREE: u64 = 64;

/// A connection that cannot even be turned away stays in the listener's queue, and libzmq tries
/// again at once. This pause keeps that from taking a whole core.
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// A descriptor that is given up when there is no other, so that a connection can be accepted and
/// closed.
static RESERVE: Mutex<Option<File>> = Mutex::new(None);

#[unsafe(no_mangle)]
unsafe extern "C" fn fanpipe_accept(
    listener: c_int,
    peer: *mut sockaddr,
    length: *mut socklen_t,
) -> c_int {
    let accept = || {
        // SAFETY: libzmq's pointers go to the system as they are, and a new descriptor has no owner.
        unsafe {
            // libzmq sets close-on-exec too late for a command that is starting at this moment.
            #[cfg(target_os = "linux")]
            let descriptor = libc::accept4(listener, peer, length, libc::SOCK_CLOEXEC);
            #[cfg(not(target_os = "linux"))]
            let descriptor = libc::accept(listener, peer, length);
            match descriptor {
                ..0 => Err(io::Error::last_os_error()),
                _ => Ok(OwnedFd::from_raw_fd(descriptor)),
            }
        }
    };
    accept_within_limit(accept).map(IntoRawFd::into_raw_fd).unwrap_or_else(|code| {
        errno::set_errno(errno::Errno(code));
        -1
    })
}

/// An error is the number that libzmq should see.
fn accept_within_limit(accept: impl Fn() -> io::Result<OwnedFd>) -> Result<OwnedFd, c_int> {
    let mut reserve = RESERVE.lock().unwrap_or_else(PoisonError::into_inner);
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let result = match accept().map_err(|error| error.raw_os_error().unwrap_or_default()) {
        // The kernel always uses the lowest free number, so that number tells how many are taken.
        Ok(connection) if (connection.as_raw_fd() as u64) < limit - KEPT_FREE.min(limit / 4) => {
            Ok(connection)
        }
        Ok(_) => Err(turn_away(limit)),
        Err(libc::EMFILE | libc::ENFILE) => {
            // Linux leaves the connection in the listener's queue. macOS drops it, so another
            // `accept` would block there.
            *reserve = None;
            if cfg!(target_os = "linux") && accept().is_err() {
                std::thread::sleep(RETRY_PAUSE);
            }
            Err(turn_away(limit))
        }
        Err(code) => Err(code),
    };
    if reserve.is_none() {
        *reserve = File::open("/dev/null").ok();
    }
    result
}

/// Warns once, and returns an error that libzmq tolerates on every kind of listener.
fn turn_away(limit: u64) -> c_int {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        log::warn!(
            "new peers are turned away, as they would use up the limit of {limit} open files; \
             raise `ulimit -n`, or LimitNOFILE in a systemd unit"
        );
    });
    libc::ECONNABORTED
}
