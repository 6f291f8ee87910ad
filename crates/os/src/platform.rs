//! The calls that differ between Linux and macOS.
//!
//! Where POSIX has a way to do what a Linux call does, the two stand side by side, and the `posix`
//! feature chooses the POSIX way on Linux too, so that it can be tested there. The few things that
//! POSIX cannot do at all are in `native`, once for each system.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

pub use native::{boot_id, peer_pid};

const POSIX: bool = cfg!(any(feature = "posix", not(target_os = "linux")));

/// The longest path that fits in a `sockaddr_un`: 107 bytes on Linux, and 103 on macOS.
pub const LONGEST_IPC_PATH: usize =
    size_of::<libc::sockaddr_un>() - offset_of!(libc::sockaddr_un, sun_path) - 1;

/// libzmq wakes a socket through an eventfd on Linux, and through a socket pair elsewhere.
pub(crate) const FILES_PER_SOCKET: u64 = if cfg!(target_os = "linux") { 1 } else { 2 };

/// The most open files to ask for. macOS may refuse more than its `OPEN_MAX`, although it reports
/// the hard limit as infinite.
pub(crate) const MOST_OPEN_FILES: Option<u64> = if POSIX { Some(10_240) } else { None };

/// How often to call [`has_hung_up`], if a sleep cannot wait for a hang-up alone. The `poll` of
/// macOS ignores a descriptor for which no event is asked.
pub const HANG_UP_INTERVAL: Option<Duration> =
    if POSIX { Some(Duration::from_millis(100)) } else { None };

/// Whether the other end of a pipe or a connection has gone, so that a write would fail.
pub fn has_hung_up(writer: BorrowedFd<'_>) -> bool {
    // macOS reports a hang-up only along with some event that was asked for. It answers NVAL for
    // devices that it cannot poll, which does not mean that they are gone.
    let mut watched = [PollFd::from_borrowed_fd(writer, PollFlags::OUT)];
    rustix::event::poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
}

/// The reading and the writing end of a channel by which one thread wakes another. Neither blocks,
/// and each write must be a `u64` other than 0.
pub(crate) fn wake_channel() -> io::Result<(OwnedFd, OwnedFd)> {
    #[cfg(target_os = "linux")]
    if !POSIX {
        use rustix::event::{EventfdFlags, eventfd};
        let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        return Ok((counter.try_clone()?, counter));
    }
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    Ok((reader.into(), writer.into()))
}

/// Bytes that a connection could still lose if it were closed now.
pub fn unsent_bytes(connection: BorrowedFd<'_>) -> usize {
    // The whole queue includes what is sent but not acknowledged, so waiting for it adds the peer's
    // delayed ACK to every exit. Only Linux can leave that part out, and only for TCP.
    #[cfg(target_os = "linux")]
    if !POSIX && let Some(bytes) = native::count(connection, libc::SIOCOUTQNSD as libc::Ioctl) {
        return bytes;
    }
    native::send_queue(connection).unwrap_or(0)
}

/// An empty file with no name, for a little data. It does not depend on `TMPDIR`.
pub(crate) fn anonymous_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if !POSIX {
        return Ok(rustix::fs::memfd_create("fanpipe", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    }
    let path = format!("/tmp/fanpipe-{:x}", getrandom::u64()?);
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    std::fs::remove_file(path)?;
    Ok(file)
}

/// Calls `spawn`, which starts a command while other threads may be starting theirs.
pub(crate) fn without_leaking_pipes<T>(spawn: impl FnOnce() -> T) -> T {
    // Without `pipe2`, a pipe gets close-on-exec just after it is made. A command that started in
    // between would inherit it, and keep the other command's output from ending.
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = POSIX.then(|| STARTING.lock());
    spawn()
}

/// Has the system kill the command when the thread that starts it ends. Returns whether it can.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn try_to_end_with_parent(command: &mut Command) -> bool {
    #[cfg(target_os = "linux")]
    if !POSIX {
        use std::os::unix::process::CommandExt;

        use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
        let parent = getpid();
        let die_with_parent = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        };
        // SAFETY: between fork and exec this makes two system calls and nothing else.
        unsafe { command.pre_exec(die_with_parent) };
        return true;
    }
    false
}

#[cfg(target_os = "linux")]
mod native {
    use std::ffi::c_int;
    use std::os::fd::{AsRawFd, BorrowedFd};

    /// A random text that is new each time the machine starts.
    pub fn boot_id() -> Option<String> {
        std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
    }

    /// The process at the other end of an ipc connection.
    pub fn peer_pid(connection: BorrowedFd<'_>) -> Option<u32> {
        let peer = rustix::net::sockopt::socket_peercred(connection).ok()?;
        Some(peer.pid.as_raw_pid() as u32)
    }

    /// Bytes that the peer has yet to acknowledge (TCP) or to read (ipc).
    pub fn send_queue(connection: BorrowedFd<'_>) -> Option<usize> {
        count(connection, libc::TIOCOUTQ)
    }

    pub fn count(connection: BorrowedFd<'_>, request: libc::Ioctl) -> Option<usize> {
        let mut bytes: c_int = 0;
        // SAFETY: both requests that are passed here write one int.
        let result = unsafe { libc::ioctl(connection.as_raw_fd(), request, &raw mut bytes) };
        (result == 0).then_some(bytes as usize)
    }
}

#[cfg(target_os = "macos")]
mod native {
    use std::ffi::{CStr, c_int};
    use std::os::fd::{AsRawFd, BorrowedFd};

    /// A random text that is new each time the machine starts.
    pub fn boot_id() -> Option<String> {
        let (name, mut id) = (c"kern.bootsessionuuid".as_ptr(), [0u8; 64]);
        let mut size = id.len();
        // SAFETY: the name ends with a NUL, and the size is that of the buffer.
        let result = unsafe {
            libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut size, std::ptr::null_mut(), 0)
        };
        let id = CStr::from_bytes_until_nul(&id).ok().filter(|_| result == 0)?;
        Some(id.to_string_lossy().into())
    }

    /// The process at the other end of an ipc connection.
    pub fn peer_pid(connection: BorrowedFd<'_>) -> Option<u32> {
        option(connection, libc::SOL_LOCAL, libc::LOCAL_PEERPID).map(|pid| pid as u32)
    }

    /// Bytes that a TCP peer has yet to acknowledge. For ipc it is 0, because a write goes straight
    /// to the peer's buffer. It is safe there: a libzmq that has paused its reading takes the
    /// connection out of its kqueue, and so sees the hang-up only after the data.
    pub fn send_queue(connection: BorrowedFd<'_>) -> Option<usize> {
        option(connection, libc::SOL_SOCKET, libc::SO_NWRITE).map(|bytes| bytes as usize)
    }

    fn option(socket: BorrowedFd<'_>, level: c_int, name: c_int) -> Option<c_int> {
        let (mut value, mut size): (c_int, _) = (0, size_of::<c_int>() as libc::socklen_t);
        // SAFETY: the size is that of the value pointed to.
        let result = unsafe {
            libc::getsockopt(socket.as_raw_fd(), level, name, (&raw mut value).cast(), &mut size)
        };
        (result == 0).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn only_a_reader_that_has_gone_counts_as_a_hang_up() {
        let (near, far) = UnixStream::pair().unwrap();
        assert!(!has_hung_up(near.as_fd()));
        far.shutdown(std::net::Shutdown::Both).unwrap();
        assert!(has_hung_up(near.as_fd()));
        assert!(!has_hung_up(std::fs::File::create("/dev/null").unwrap().as_fd()));
    }

    #[test]
    fn the_machine_and_an_ipc_peer_can_be_named() {
        assert_eq!(boot_id().unwrap().trim().len(), 36);
        let (near, _far) = UnixStream::pair().unwrap();
        assert_eq!(peer_pid(near.as_fd()), Some(std::process::id()));
    }
}
