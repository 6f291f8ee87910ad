//! The calls that the `zmq` crate and the standard library do not offer safely.

use std::ffi::{CString, c_int};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};

use zmq::Socket;

pub use zmq_sys::{ZMQ_XPUB_NODROP, ZMQ_XPUB_VERBOSER};

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The crate's own `bind` panics on an error that it does not know, such as `ENOTDIR`.
pub fn bind(socket: &mut Socket, address: &str) -> io::Result<()> {
    let address = CString::new(address)?;
    // SAFETY: the socket is open, and the string outlives the call.
    check(unsafe { zmq_sys::zmq_bind(socket.as_mut_ptr(), address.as_ptr()) })
}

pub fn set_flag(socket: &mut Socket, option: u32, on: bool) -> io::Result<()> {
    set_number(socket, option, on.into())
}

pub(crate) fn set_number(socket: &mut Socket, option: u32, value: c_int) -> io::Result<()> {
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

pub(crate) fn stop_monitor(socket: &mut Socket) {
    // SAFETY: the socket is open, and a null address is the documented way to stop its monitor.
    unsafe { zmq_sys::zmq_socket_monitor(socket.as_mut_ptr(), std::ptr::null(), 0) };
}

/// The descriptor of the connection that a frame came from, as a decimal number. This is how libzmq
/// looks up `ZMQ_SRCFD`, which the crate does not offer.
pub fn descriptor_of(frame: &mut zmq::Message) -> Option<&str> {
    frame.gets("__fd")
}

/// Calls `call` with a descriptor that libzmq owns, and may close at any time.
pub(crate) fn with_descriptor<T>(descriptor: RawFd, call: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
    // SAFETY: no memory is at stake, but this bends the rule that it is open. Once libzmq has closed
    // it, the call fails or meets whatever took its number. So callers never read, write or close
    // it: they only query it, copy it or turn on keepalive.
    call(unsafe { BorrowedFd::borrow_raw(descriptor) })
}
