//! libzmq 4.3.5 with libsodium, and the part of its C interface that the `zmq` crate calls.
//!
//! The registry's `zmq-sys` builds a libzmq that cannot encrypt, has no draft options and follows
//! the wall clock. `zmq.h` documents all that is declared here.

#![allow(non_camel_case_types, reason = "these are the names in zmq.h")]

mod accept;
#[cfg(target_os = "linux")]
mod epoll;
mod restarted;

use std::ffi::{c_char, c_int, c_long, c_short, c_void};
pub use std::os::fd::RawFd;

pub use accept::hand_over;
pub use restarted::*;
// Only libzmq calls libsodium, and cargo links no crate that is never named.
use libsodium_sys as _;

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

/// The system's error numbers, and those that libzmq adds.
pub mod errno {
    pub use libc::{
        EACCES, EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EAGAIN, EBUSY, ECONNABORTED, ECONNREFUSED,
        ECONNRESET, EFAULT, EHOSTUNREACH, EINPROGRESS, EINTR, EINVAL, EMFILE, EMSGSIZE,
        ENAMETOOLONG, ENETDOWN, ENETRESET, ENETUNREACH, ENOBUFS, ENODEV, ENOENT, ENOMEM, ENOTCONN,
        ENOTSOCK, ENOTSUP, EPROTO, EPROTONOSUPPORT, ETIMEDOUT,
    };

    const BASE: i32 = super::ZMQ_HAUSNUMERO as i32;
    pub const EFSM: i32 = BASE + 51;
    pub const ENOCOMPATPROTO: i32 = BASE + 52;
    pub const ETERM: i32 = BASE + 53;
    pub const EMTHREAD: i32 = BASE + 54;

    // libzmq uses these on a system that lacks the error of the same name.
    pub const ENOTSUP_ALT: i32 = BASE + 1;
    pub const EPROTONOSUPPORT_ALT: i32 = BASE + 2;
    pub const ENOBUFS_ALT: i32 = BASE + 3;
    pub const ENETDOWN_ALT: i32 = BASE + 4;
    pub const EADDRINUSE_ALT: i32 = BASE + 5;
    pub const EADDRNOTAVAIL_ALT: i32 = BASE + 6;
    pub const ECONNREFUSED_ALT: i32 = BASE + 7;
    pub const EINPROGRESS_ALT: i32 = BASE + 8;
    pub const ENOTSOCK_ALT: i32 = BASE + 9;
    pub const EMSGSIZE_ALT: i32 = BASE + 10;
    pub const EAFNOSUPPORT_ALT: i32 = BASE + 11;
    pub const ENETUNREACH_ALT: i32 = BASE + 12;
    pub const ECONNABORTED_ALT: i32 = BASE + 13;
    pub const ECONNRESET_ALT: i32 = BASE + 14;
    pub const ENOTCONN_ALT: i32 = BASE + 15;
    pub const ETIMEDOUT_ALT: i32 = BASE + 16;
    pub const EHOSTUNREACH_ALT: i32 = BASE + 17;
    pub const ENETRESET_ALT: i32 = BASE + 18;
}

/// 64 opaque bytes, aligned like a pointer.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct zmq_msg_t([u64; 8]);

#[repr(C)]
pub struct zmq_pollitem_t {
    pub socket: Handle,
    pub fd: RawFd,
    pub events: c_short,
    pub revents: c_short,
}

/// A context or a socket.
type Handle = *mut c_void;
type Text = *const c_char;
type Release = Option<unsafe extern "C" fn(data: *mut c_void, hint: *mut c_void)>;

unsafe extern "C" {
    pub fn zmq_errno() -> c_int;
    pub fn zmq_strerror(error: c_int) -> Text;
    pub fn zmq_version(major: *mut c_int, minor: *mut c_int, patch: *mut c_int);
    pub fn zmq_has(capability: Text) -> c_int;

    pub fn zmq_ctx_new() -> Handle;
    pub fn zmq_ctx_term(context: Handle) -> c_int;
    pub fn zmq_ctx_get(context: Handle, option: c_int) -> c_int;
    pub fn zmq_ctx_set(context: Handle, option: c_int, value: c_int) -> c_int;

    pub fn zmq_socket(context: Handle, kind: c_int) -> Handle;
    pub fn zmq_close(socket: Handle) -> c_int;
    pub fn zmq_setsockopt(socket: Handle, id: c_int, value: *const c_void, len: usize) -> c_int;
    pub fn zmq_poll(items: *mut zmq_pollitem_t, count: c_int, timeout: c_long) -> c_int;
    pub fn zmq_proxy(front: Handle, back: Handle, capture: Handle) -> c_int;
    pub fn zmq_proxy_steerable(front: Handle, back: Handle, copy: Handle, control: Handle)
    -> c_int;

    pub fn zmq_msg_init(message: *mut zmq_msg_t) -> c_int;
    pub fn zmq_msg_init_size(message: *mut zmq_msg_t, len: usize) -> c_int;
    pub fn zmq_msg_init_data(
        message: *mut zmq_msg_t,
        data: *mut c_void,
        len: usize,
        release: Release,
        hint: *mut c_void,
    ) -> c_int;
    pub fn zmq_msg_close(message: *mut zmq_msg_t) -> c_int;
    pub fn zmq_msg_data(message: *mut zmq_msg_t) -> *mut c_void;
    pub fn zmq_msg_size(message: *const zmq_msg_t) -> usize;
    pub fn zmq_msg_more(message: *const zmq_msg_t) -> c_int;
    pub fn zmq_msg_gets(message: *const zmq_msg_t, property: Text) -> Text;

    pub fn zmq_curve_keypair(public: *mut c_char, secret: *mut c_char) -> c_int;
    pub fn zmq_z85_encode(text: *mut c_char, bytes: *const u8, len: usize) -> *mut c_char;
    pub fn zmq_z85_decode(bytes: *mut u8, text: Text) -> *mut u8;
}
