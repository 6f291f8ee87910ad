//! Makes libzmq's listeners turn new connections away before file descriptors run out, and lets the
//! tool hand them connections that it has accepted itself.
//!
//! With no descriptor left, libzmq spins on a TCP port and aborts on an ipc one. It accepts on its
//! own thread, faster than a monitor can tell us, and offers no hook there. So `build.rs` compiles
//! it to call the function below in place of `accept`.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::{Mutex, Once, PoisonError};
use std::time::Duration;

use libc::{sockaddr, socklen_t};
use rustix::cmsg_space;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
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
                ..0 => match io::Error::last_os_error() {
                    // This is no listener, but the datagram socket of a `hand_over`.
                    error if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                        take_over(BorrowedFd::borrow_raw(listener))
                    }
                    error => Err(error),
                },
                _ => Ok(OwnedFd::from_raw_fd(descriptor)),
            }
        }
    };
    accept_within_limit(accept).map(IntoRawFd::into_raw_fd).unwrap_or_else(|code| {
        errno::set_errno(errno::Errno(code));
        -1
    })
}

/// Gives a connection to the libzmq socket whose `ZMQ_USE_FD` is the other end of `channel`. The
/// kernel carries the descriptor, and so closes it if that socket closes first.
pub fn hand_over(connection: BorrowedFd<'_>, channel: &UnixDatagram) -> io::Result<()> {
    let (connections, mut space) =
        ([connection], [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&connections));
    sendmsg(channel, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn take_over(channel: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::DONTWAIT;
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    // libzmq aborts on most errors, so each becomes the one that it tolerates everywhere.
    let _ = recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, flags);
    let connection = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut connections) => connections.next(),
        _ => None,
    });
    connection.ok_or(io::Error::from_raw_os_error(libc::ECONNABORTED))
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
