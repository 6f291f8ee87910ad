//! Turns new connections away before descriptors run out.
//!
//! With none left, libzmq spins on a TCP port and aborts on an ipc one. It accepts on its own
//! thread, faster than a monitor can tell us, and has no hook there. So these two functions take
//! the place of the C library's, for the whole process.

use std::ffi::c_int;
use std::sync::Once;

use libc::{sockaddr, socklen_t};
use rustix::process::{Resource, getrlimit};

/// For files, commands and the spool. A low limit keeps a quarter.
const SPARE: u64 = 64;

/// Plain `accept` would also let a connection leak into a command that is just starting.
#[unsafe(no_mangle)]
unsafe extern "C" fn accept(listener: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int {
    // SAFETY: the two have the same contract.
    unsafe { accept4(listener, peer, length, libc::SOCK_CLOEXEC) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(
    listener: c_int,
    peer: *mut sockaddr,
    length: *mut socklen_t,
    flags: c_int,
) -> c_int {
    static WARNED: Once = Once::new();
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // SAFETY: the caller's arguments go to the kernel as they are.
    let connection = unsafe { libc::syscall(libc::SYS_accept4, listener, peer, length, flags) };
    // The lowest free number is always used, so it tells how many are taken.
    let is_short = match u64::try_from(connection) {
        Ok(number) => number >= limit - SPARE.min(limit / 4),
        Err(_) => std::io::Error::last_os_error().raw_os_error() == Some(libc::EMFILE),
    };
    if !is_short {
        return connection as c_int;
    }
    WARNED.call_once(|| {
        log::warn!(
            "new peers are turned away, as they would use up the limit of {limit} open files; \
             raise `ulimit -n`, or LimitNOFILE in a systemd unit"
        );
    });
    // SAFETY: nobody else knows of the descriptor, and errno is this thread's own.
    unsafe {
        libc::close(connection as c_int);
        *libc::__errno_location() = libc::ECONNABORTED;
    }
    -1
}
