//! The calls of libzmq that a signal can interrupt, made to start again when one does.
//!
//! Each of these first looks for news from libzmq's threads with `poll`, even if it never blocks.
//! `SA_RESTART` does not apply to `poll`, so the call then fails with `EINTR`, having done nothing.
//! `zmq_poll` is not here, because a signal should end a sleep.

use std::ffi::{c_int, c_void};

use crate::{Handle, Text, zmq_errno, zmq_msg_t};

macro_rules! restarted {
    ($(fn $name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        /// # Safety
        ///
        /// The arguments must be what libzmq's function of this name needs.
        #[inline]
        pub unsafe fn $name($($argument: $kind),*) -> c_int {
            unsafe extern "C" {
                fn $name($($argument: $kind),*) -> c_int;
            }
            loop {
                // SAFETY: the caller vouches for the arguments.
                let result = unsafe { $name($($argument),*) };
                // SAFETY: it only reads this thread's error number.
                if result >= 0 || unsafe { zmq_errno() } != libc::EINTR {
                    return result;
                }
            }
        }
    )*};
}

restarted! {
    fn zmq_bind(socket: Handle, address: Text);
    fn zmq_unbind(socket: Handle, address: Text);
    fn zmq_connect(socket: Handle, address: Text);
    fn zmq_disconnect(socket: Handle, address: Text);
    fn zmq_socket_monitor(socket: Handle, address: Text, events: c_int);
    fn zmq_getsockopt(socket: Handle, id: c_int, value: *mut c_void, len: *mut usize);
    fn zmq_recv(socket: Handle, buffer: *mut c_void, len: usize, flags: c_int);
    fn zmq_msg_send(message: *mut zmq_msg_t, socket: Handle, flags: c_int);
    fn zmq_msg_recv(message: *mut zmq_msg_t, socket: Handle, flags: c_int);
}
