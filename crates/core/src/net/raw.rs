//! The calls that the `zmq` crate and the standard library do not offer safely.

use std::ffi::{CString, c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::{fs, io};

use bytes::Bytes;
use zmq::Socket;

pub use zmq_sys::{ZMQ_XPUB_NODROP, ZMQ_XPUB_VERBOSER};

/// Below this size, copying a frame is cheaper than letting libzmq borrow our buffer.
const WORTH_LENDING: usize = 512;

/// libzmq reads smaller frames into a shared buffer, all of which one frame would keep alive.
const OWN_BUFFER: usize = 8 * 1024;

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The crate's own `bind` panics on an error that it does not know, such as `ENOTDIR`.
pub fn bind(socket: &mut Socket, address: &str) -> io::Result<()> {
    let address = CString::new(address)?;
    // SAFETY: the socket is open, and the string outlives the call.
    check(unsafe { zmq_sys::zmq_bind(socket.as_mut_ptr(), address.as_ptr()) })
}

/// Sends `frame`, which must lie within `buffer`, without blocking. A large one is not copied.
pub fn send(socket: &mut Socket, buffer: &Bytes, frame: &[u8], more: bool) -> zmq::Result<()> {
    let flags = zmq::DONTWAIT | if more { zmq::SNDMORE } else { 0 };
    loop {
        let result = match frame.len() {
            ..WORTH_LENDING => socket.send(frame, flags),
            _ => lend(socket, buffer.slice_ref(frame), flags),
        };
        if result != Err(zmq::Error::EINTR) {
            return result;
        }
    }
}

fn lend(socket: &mut Socket, frame: Bytes, flags: c_int) -> zmq::Result<()> {
    unsafe extern "C" fn release(_data: *mut c_void, frame: *mut c_void) {
        // SAFETY: this is the box from below, and libzmq releases a message once.
        drop(unsafe { Box::from_raw(frame.cast::<Bytes>()) });
    }
    let (data, length) = (frame.as_ptr().cast_mut().cast(), frame.len());
    let owner = Box::into_raw(Box::new(frame)).cast();
    let mut message = zmq_sys::zmq_msg_t::default();
    // SAFETY: libzmq only reads the data, which `owner` keeps alive until it is released. A
    // message that was not sent is still ours to close.
    unsafe {
        if zmq_sys::zmq_msg_init_data(&mut message, data, length, Some(release), owner) < 0 {
            release(data, owner);
            return Err(zmq::Error::ENOMEM);
        }
        if zmq_sys::zmq_msg_send(&mut message, socket.as_mut_ptr(), flags) >= 0 {
            return Ok(());
        }
        let error = zmq::Error::from_raw(zmq_sys::zmq_errno());
        zmq_sys::zmq_msg_close(&mut message);
        Err(error)
    }
}

/// Receives the next message without blocking, and returns its first `most` frames. The result is
/// empty if there is no message.
pub fn receive(socket: &Socket, most: usize) -> zmq::Result<Vec<Bytes>> {
    struct Owned(zmq::Message);
    impl AsRef<[u8]> for Owned {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let mut frames = Vec::new();
    loop {
        let frame = match socket.recv_msg(zmq::DONTWAIT) {
            Err(zmq::Error::EAGAIN) => return Ok(frames),
            Err(zmq::Error::EINTR) => continue,
            result => result?,
        };
        let more = frame.get_more();
        match frame.len() {
            _ if frames.len() == most => {}
            ..OWN_BUFFER => frames.push(Bytes::copy_from_slice(&frame)),
            _ => frames.push(Bytes::from_owner(Owned(frame))),
        }
        if !more {
            return Ok(frames);
        }
    }
}

pub fn set_flag(socket: &mut Socket, option: u32, on: bool) -> io::Result<()> {
    let value = c_int::from(on);
    // SAFETY: the socket is open, and the size is that of the value pointed to.
    check(unsafe {
        zmq_sys::zmq_setsockopt(
            socket.as_mut_ptr(),
            option as c_int,
            (&raw const value).cast(),
            size_of::<c_int>(),
        )
    })
}

pub fn stop_monitor(socket: &mut Socket) {
    // SAFETY: the socket is open, and a null address is the documented way to stop its monitor.
    unsafe { zmq_sys::zmq_socket_monitor(socket.as_mut_ptr(), std::ptr::null(), 0) };
}

/// Calls `call` with a descriptor that libzmq owns, and may close at any time.
pub fn with_descriptor<T>(descriptor: RawFd, call: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
    // SAFETY: no memory is at stake, but this bends the rule that it is open. Once libzmq has closed
    // it, the call fails or meets whatever took its number. So callers never read, write or close
    // it: they only query it, copy it or turn on keepalive.
    call(unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// Keeps commands from inheriting libzmq's epoll descriptors, which it opens without close-on-exec.
/// Closing them in `pre_exec` instead would cost every command the fast `posix_spawn` path.
pub fn keep_descriptors_private() {
    for entry in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        if fs::read_link(entry.path())
            .is_ok_and(|target| target.as_os_str() == "anon_inode:[eventpoll]")
            && let Ok(descriptor) = entry.file_name().to_string_lossy().parse()
        {
            // SAFETY: the call touches no memory, and takes any number.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// Bytes that the kernel has yet to transmit (TCP), or that the peer has yet to read (ipc).
pub fn unsent_bytes(connection: BorrowedFd<'_>) -> usize {
    // TCP's count of unacknowledged bytes would add the peer's delayed ACK to every exit.
    for request in [libc::SIOCOUTQNSD as libc::Ioctl, libc::TIOCOUTQ] {
        let mut bytes: c_int = 0;
        // SAFETY: both requests write one int.
        if unsafe { libc::ioctl(connection.as_raw_fd(), request, &raw mut bytes) } == 0 {
            return bytes as usize;
        }
    }
    0
}
