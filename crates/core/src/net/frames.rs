//! Sends and receives frames, with as few copies as libzmq allows.

use std::ffi::c_int;

use bytes::Bytes;
use zmq::Socket;

use super::lend::Lender;

/// Below this size, a frame on its own is cheaper to copy than to lend to libzmq.
const WORTH_LENDING: usize = 512;

/// libzmq keeps a frame of up to this size inside the message, with no allocation.
const INLINE: usize = 33;

/// libzmq reads smaller frames into a shared buffer, all of which one frame would keep alive.
const OWN_BUFFER: usize = 8 * 1024;

/// Sends frames that lie within one buffer.
pub struct FrameSender<'a> {
    lender: Lender<'a>,
    /// Frames below this size are copied.
    least_lent: usize,
}

impl<'a> FrameSender<'a> {
    /// `frames` is a guess at how many will be sent.
    pub fn new(buffer: &'a Bytes, frames: usize) -> Self {
        Self { lender: Lender::new(buffer, frames), least_lent: WORTH_LENDING }
    }

    /// Copies no small frames either. That is faster, but each keeps the whole buffer alive for as
    /// long as libzmq queues it.
    pub fn lending_small_frames(self, lends: bool) -> Self {
        Self { least_lent: if lends { INLINE + 1 } else { WORTH_LENDING }, ..self }
    }

    /// Sends `frame` without blocking.
    pub fn send(&self, socket: &mut Socket, frame: &[u8], more: bool) -> zmq::Result<()> {
        let flags = zmq::DONTWAIT | if more { zmq::SNDMORE } else { 0 };
        loop {
            let result = match frame.len() < self.least_lent {
                true => socket.send(frame, flags),
                false => self.send_lent(socket, frame, flags),
            };
            if result != Err(zmq::Error::EINTR) {
                return result;
            }
        }
    }

    fn send_lent(&self, socket: &mut Socket, frame: &[u8], flags: c_int) -> zmq::Result<()> {
        let mut message = zmq_sys::zmq_msg_t::default();
        self.lender.lend(frame, &mut message);
        // SAFETY: the socket is open. A message that was not sent is still ours to close.
        unsafe {
            if zmq_sys::zmq_msg_send(&mut message, socket.as_mut_ptr(), flags) >= 0 {
                return Ok(());
            }
            let error = zmq::Error::from_raw(zmq_sys::zmq_errno());
            zmq_sys::zmq_msg_close(&mut message);
            Err(error)
        }
    }
}

/// Sends one frame without blocking. A large one is not copied.
pub fn send(socket: &mut Socket, frame: &Bytes, more: bool) -> zmq::Result<()> {
    FrameSender::new(frame, 1).send(socket, frame, more)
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
