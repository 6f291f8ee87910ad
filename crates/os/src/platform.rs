//! The calls that differ between Linux and macOS.
//!
//! Where POSIX has a way to do what a Linux call does, the two stand side by side, and the `posix`
//! feature chooses the POSIX way on Linux too, so that it can be tested there. The few things that
//! POSIX cannot do at all are in `native`, once for each system.

use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, waitpid};

pub(crate) use native::children_of;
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

/// Lets a busy pipe hold more, so that its two ends take turns less often. It is only a hint: Linux
/// limits how much of this each user gets, and macOS decides by itself.
pub fn widen_pipe(_pipe: BorrowedFd<'_>) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call only sets a number.
    unsafe {
        libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&_pipe), libc::F_SETPIPE_SZ, 256 << 10);
    }
}

/// Bytes that a connection could still lose if it were closed now.
pub fn unsent_bytes(connection: BorrowedFd<'_>) -> usize {
    // The whole queue includes what is sent but not acknowledged, so waiting for it adds the peer's
    // delayed ACK to every exit. Only Linux can leave that part out, and only for TCP.
    #[cfg(target_os = "linux")]
    if !POSIX && let Some(bytes) = native::count(connection, libc::SIOCOUTQNSD as libc::Ioctl) {
        return bytes;
    }
    unacknowledged_bytes(connection)
}

/// Bytes that were written to a connection, and that the peer's system has not acknowledged.
pub fn unacknowledged_bytes(connection: BorrowedFd<'_>) -> usize {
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

/// On macOS `posix_spawn` is one system call, so the child runs no code in which a signal could stop
/// it. It cannot restore a limit or an ignored signal, which takes the slower [`start_process`].
pub(crate) const PREFERS_POSIX_SPAWN: bool = cfg!(target_os = "macos");

/// Runs `become_program` in a new process, and waits until that has called `exec`. If it returns
/// instead, so does this, with the same error.
///
/// # Safety
///
/// All signals must be blocked. The child may share our memory, so `become_program` must not change
/// it, allocate, lock or panic, and must replace our signal handlers before it unblocks them.
pub(crate) unsafe fn start_process(become_program: &dyn Fn() -> Errno) -> io::Result<Pid> {
    let start = start_in_copy;
    #[cfg(target_os = "linux")]
    let start = if POSIX { start } else { native::start_in_our_memory };
    // SAFETY: both ask the same of their caller as this function does.
    let (pid, error) = unsafe { start(become_program) }?;
    let Some(error) = error else { return Ok(pid) };
    let _ = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
    Err(error.into())
}

/// # Safety
///
/// See [`start_process`].
unsafe fn start_in_copy(become_program: &dyn Fn() -> Errno) -> io::Result<(Pid, Option<Errno>)> {
    // A successful `exec` closes this pipe with nothing in it.
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child makes only system calls, and never returns.
    let pid = unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let _ = rustix::io::write(&writer, &become_program().raw_os_error().to_ne_bytes());
            libc::_exit(127);
        }
        pid
    };
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
    drop(writer);
    let mut code = [0; 4];
    let has_failed = reader.read_exact(&mut code).is_ok();
    Ok((pid, has_failed.then(|| Errno::from_raw_os_error(i32::from_ne_bytes(code)))))
}

/// Whether [`end_with_parent`] works here.
pub(crate) const CAN_END_WITH_PARENT: bool = !POSIX;

/// A new child calls this to have the system kill it when the thread that started it ends.
pub(crate) fn end_with_parent(parent: Pid) -> Result<(), Errno> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::INTR) }
}

/// A process that a signal has stopped.
pub(crate) struct Stopped {
    pub signal: i32,
    /// Its own process group, and then those of its ancestors.
    pub groups: Vec<Pid>,
}

/// Whether a stop can be seen in any descendant. POSIX tells a process only about its own children.
pub const SEES_DESCENDANTS: bool = !POSIX;

/// The stopped processes of our session, as far as they can be seen.
pub(crate) fn stopped_in_session() -> Vec<Stopped> {
    #[cfg(target_os = "linux")]
    if SEES_DESCENDANTS {
        return native::stopped_in_session();
    }
    Vec::new()
}

#[cfg(target_os = "linux")]
mod native {
    use std::ffi::{c_int, c_void};
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd, BorrowedFd};

    use rustix::io::Errno;
    use rustix::process::Pid;

    use super::Stopped;

    /// Starts a child as glibc's `posix_spawn` does. No page table is copied, because the child
    /// borrows our memory, and this thread sleeps until the child has called `exec` or exited.
    ///
    /// # Safety
    ///
    /// See [`super::start_process`].
    pub unsafe fn start_in_our_memory(
        become_program: &dyn Fn() -> Errno,
    ) -> io::Result<(Pid, Option<Errno>)> {
        type Shared<'a> = (&'a dyn Fn() -> Errno, Option<Errno>);
        extern "C" fn run(shared: *mut c_void) -> c_int {
            // SAFETY: it points to the `Shared` below, whose thread sleeps meanwhile.
            let (become_program, error) = unsafe { &mut *shared.cast::<Shared<'_>>() };
            *error = Some(become_program());
            127
        }

        // These 64 KiB are aligned for a stack, and hold a few calls and one signal's frame.
        let mut stack = [const { MaybeUninit::<u128>::uninit() }; 4096];
        let top = stack.as_mut_ptr_range().end.cast();
        let mut shared: Shared<'_> = (become_program, None);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack and `shared` outlive the child's use of them, which ends with this call.
        let pid = unsafe { libc::clone(run, top, flags, (&raw mut shared).cast()) };
        Ok((Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?, shared.1))
    }

    pub fn stopped_in_session() -> Vec<Stopped> {
        // SAFETY: it only reads a number. That is 0 in some containers, which rustix refuses.
        let session_of = |pid| unsafe { libc::getsid(pid) };
        let session = session_of(0);
        (std::fs::read_dir("/proc").into_iter().flatten())
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(|&pid| session_of(pid) == session)
            .filter_map(Stat::read)
            .filter_map(|stat| {
                let signal = stat.stop_signal?;
                // Ids can be reused during the walk, so it could otherwise go round in a circle.
                let line = std::iter::successors(Some(stat), |stat| Stat::read(stat.parent));
                Some(Stopped { signal, groups: line.take(256).map(|stat| stat.group).collect() })
            })
            .collect()
    }

    pub fn children_of(parent: Pid) -> Vec<Pid> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid()));
        let lists: String = (threads.into_iter().flatten())
            .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("children")).ok())
            .collect();
        lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    struct Stat {
        parent: i32,
        group: Pid,
        stop_signal: Option<i32>,
    }

    impl Stat {
        fn read(pid: i32) -> Option<Self> {
            let text = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
            let text = String::from_utf8_lossy(&text);
            // The name before the state may hold anything. proc(5) numbers the state as field 3.
            let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
            let number = |field: usize| fields.get(field - 3)?.parse::<i32>().ok();
            Some(Self {
                parent: number(4)?,
                group: Pid::from_raw(number(5)?.max(0))?,
                stop_signal: number(52).filter(|_| fields[0] == "T"),
            })
        }
    }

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

    pub fn children_of(parent: rustix::process::Pid) -> Vec<rustix::process::Pid> {
        let mut pids = [0; 256];
        let size = size_of_val(&pids) as libc::c_int;
        // SAFETY: the call writes at most `size` bytes.
        unsafe { libc::proc_listchildpids(parent.as_raw_pid(), pids.as_mut_ptr().cast(), size) };
        pids.into_iter().filter_map(rustix::process::Pid::from_raw).collect()
    }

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
