//! Sends and receives frames, with as few copies as libzmq allows.

use std::ffi::{c_int, c_void};

use bytes::Bytes;
use zmq::Socket;

/// Below this size, a frame on its own is cheaper to copy than to lend to libzmq.
const WORTH_LENDING: usize = 512;

/// libzmq reads smaller frames into a shared buffer, all of which one frame would keep alive.
const OWN_BUFFER: usize = 8 * 1024;

/// Sends `frame`, which lies within `buffer`, without blocking. A large one is not copied, and keeps
/// the buffer alive for as long as libzmq queues it.
pub fn send(socket: &mut Socket, frame: &[u8], buffer: &Bytes, more: bool) -> zmq::Result<()> {
    let flags = zmq::DONTWAIT | if more { zmq::SNDMORE } else { 0 };
    match frame.len() < WORTH_LENDING {
        true => socket.send(frame, flags),
        false => send_lent(socket, buffer.slice_ref(frame), flags),
    }
}

/// The `zmq` crate can give a buffer to libzmq, but cannot share one with it.
fn send_lent(socket: &mut Socket, frame: Bytes, flags: c_int) -> zmq::Result<()> {
    unsafe extern "C" fn release(_data: *mut c_void, owner: *mut c_void) {
        // SAFETY: libzmq calls this once for each message, with the box that is made below.
        drop(unsafe { Box::from_raw(owner.cast::<Bytes>()) });
    }

    let (data, length) = (frame.as_ptr().cast_mut().cast(), frame.len());
    let (owner, mut message) =
        (Box::into_raw(Box::new(frame)).cast(), zmq_sys::zmq_msg_t::default());
    // SAFETY: the box keeps the data alive, and libzmq only reads it. The socket is open, and a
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
