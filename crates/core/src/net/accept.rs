//! Makes libzmq's listeners turn new connections away before file descriptors run out.
//!
//! With no descriptor left, libzmq spins on a TCP port and aborts on an ipc one. It accepts on its
//! own thread, faster than a monitor can tell us, and offers no hook there. So the two functions
//! below replace those of the C library. They apply the limit only to a [`LimitedListener`]. For
//! any other socket, such as the web server's, they make the same system call as the C library.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use libc::{sockaddr, socklen_t};
use rustix::process::{Resource, getrlimit};

/// This many descriptors are kept for files, commands and the spool, or a quarter of a low limit.
const SPARE: u64 = 64;

/// Marks a listening socket as libzmq's, until this value is dropped.
pub struct LimitedListener(RawFd);

impl LimitedListener {
    pub fn new(listener: RawFd) -> Self {
        limited_listeners().push(listener);
        Self(listener)
    }
}

impl Drop for LimitedListener {
    fn drop(&mut self) {
        limited_listeners().retain(|&listener| listener != self.0);
    }
}

fn limited_listeners() -> MutexGuard<'static, Vec<RawFd>> {
    static LISTENERS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
    LISTENERS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept(listener: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int {
    // SAFETY: with no flags, the two functions have the same contract.
    unsafe { accept4(listener, peer, length, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(
    listener: c_int,
    peer: *mut sockaddr,
    length: *mut socklen_t,
    flags: c_int,
) -> c_int {
    let is_limited = limited_listeners().contains(&listener);
    // libzmq sets close-on-exec too late to keep the connection from a command that is starting.
    let flags = if is_limited { flags | libc::SOCK_CLOEXEC } else { flags };
    // SAFETY: the caller's pointers go to the kernel as they are.
    let result = unsafe { libc::syscall(libc::SYS_accept4, listener, peer, length, flags) };
    if is_limited { refuse_near_limit(result as c_int) } else { result as c_int }
}

/// Passes on the result of `accept`, unless descriptors are short. In that case it closes the
/// connection and reports an error that libzmq tolerates.
fn refuse_near_limit(connection: c_int) -> c_int {
    static WARNED: Once = Once::new();
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // The kernel always uses the lowest free number, so that number tells how many are taken.
    let is_short = match u64::try_from(connection) {
        Ok(number) => number >= limit - SPARE.min(limit / 4),
        Err(_) => std::io::Error::last_os_error().raw_os_error() == Some(libc::EMFILE),
    };
    if !is_short {
        return connection;
    }
    WARNED.call_once(|| {
        log::warn!(
            "new peers are turned away, as they would use up the limit of {limit} open files; \
             raise `ulimit -n`, or LimitNOFILE in a systemd unit"
        );
    });
    // SAFETY: nobody else knows of the descriptor, and errno is this thread's own.
    unsafe {
        libc::close(connection);
        *libc::__errno_location() = libc::ECONNABORTED;
    }
    -1
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
    use std::ptr::null_mut;

    use rustix::io::{FdFlags, fcntl_getfd};

    use super::*;

    #[test]
    fn only_a_marked_listener_is_treated_specially() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let accepts_with_cloexec = || {
            let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            // SAFETY: null pointers are allowed, and the new descriptor belongs to nobody else.
            let connection = unsafe {
                OwnedFd::from_raw_fd(libc::accept(listener.as_raw_fd(), null_mut(), null_mut()))
            };
            fcntl_getfd(connection).unwrap().contains(FdFlags::CLOEXEC)
        };
        let mark = LimitedListener::new(listener.as_raw_fd());
        assert!(accepts_with_cloexec());
        drop(mark);
        assert!(!accepts_with_cloexec());
    }
}
