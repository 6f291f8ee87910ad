//! Makes ZeroMQ messages that point into our buffers, without an allocation for each.
//!
//! libzmq's C interface allocates a header for every message, and its I/O thread frees it. So this
//! calls the C++ method with which libzmq's own decoder avoids that cost, and allocates the headers
//! in blocks. libzmq is linked statically, so a version without that method fails to link.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use zmq_sys::zmq_msg_t;

/// The most headers in a block. One unsent message keeps its whole block alive.
const LARGEST_BLOCK: usize = 128;

/// Space for `content_t` of libzmq's `msg.hpp`: four words and a 32-bit counter.
type Header = MaybeUninit<[usize; 5]>;

unsafe extern "C" {
    /// `zmq::msg_t::init_external_storage`, whose symbol encodes the width of `size_t`.
    #[cfg_attr(
        target_pointer_width = "64",
        link_name = "_ZN3zmq5msg_t21init_external_storageEPNS0_9content_tEPvmPFvS3_S3_ES3_"
    )]
    #[cfg_attr(
        target_pointer_width = "32",
        link_name = "_ZN3zmq5msg_t21init_external_storageEPNS0_9content_tEPvjPFvS3_S3_ES3_"
    )]
    fn init_external_storage(
        message: *mut zmq_msg_t,
        header: *mut Header,
        data: *const u8,
        length: usize,
        release: unsafe extern "C" fn(data: *mut c_void, hint: *mut c_void),
        hint: *mut c_void,
    ) -> c_int;
}

struct Block {
    /// How many headers have been neither released by libzmq nor given up by the `Lender`.
    references: AtomicUsize,
    headers: Vec<Header>,
    _buffer: Bytes,
}

/// The headers of a block that no message has yet.
#[derive(Clone, Copy)]
struct Unused {
    block: NonNull<Block>,
    first: *mut Header,
    count: usize,
}

/// Lends parts of one buffer to libzmq. The buffer lives until libzmq has released them all.
pub struct Lender<'a> {
    buffer: &'a Bytes,
    block_size: usize,
    unused: Cell<Option<Unused>>,
}

impl<'a> Lender<'a> {
    /// `frames` is a guess at how many will be lent.
    pub fn new(buffer: &'a Bytes, frames: usize) -> Self {
        Self { buffer, block_size: frames.clamp(1, LARGEST_BLOCK), unused: Cell::new(None) }
    }

    /// Makes `message` point to `frame`, which must lie within the buffer. The message must then be
    /// sent or closed.
    pub fn lend(&self, frame: &[u8], message: &mut zmq_msg_t) {
        unsafe extern "C" fn on_release(_data: *mut c_void, block: *mut c_void) {
            // SAFETY: libzmq releases a message once, and is then done with its header.
            unsafe { release(block.cast(), 1) }
        }
        let (whole, part) = (self.buffer.as_ptr_range(), frame.as_ptr_range());
        assert!(whole.start <= part.start && part.end <= whole.end);

        let Unused { block, first, count } = self.unused.get().unwrap_or_else(|| self.new_block());
        let rest = Unused { block, first: first.wrapping_add(1), count: count - 1 };
        self.unused.set((rest.count > 0).then_some(rest));
        let hint = block.as_ptr().cast();
        // SAFETY: no other message has this header. Its reference keeps it and the data alive, and
        // libzmq only reads the data. The method cannot fail.
        unsafe { init_external_storage(message, first, part.start, frame.len(), on_release, hint) };
    }

    fn new_block(&self) -> Unused {
        let count = self.block_size;
        let block = Box::leak(Box::new(Block {
            references: AtomicUsize::new(count),
            headers: Vec::with_capacity(count),
            _buffer: self.buffer.clone(),
        }));
        Unused { first: block.headers.as_mut_ptr(), block: block.into(), count }
    }
}

impl Drop for Lender<'_> {
    fn drop(&mut self) {
        if let Some(Unused { block, count, .. }) = self.unused.take() {
            // SAFETY: the references of the unused headers are still ours.
            unsafe { release(block.as_ptr(), count) }
        }
    }
}

/// # Safety
/// The caller must hold `count` of the block's references, and gives them up.
unsafe fn release(block: *mut Block, count: usize) {
    // SAFETY: those references keep the block alive, and only the last holder frees it.
    unsafe {
        if (*block).references.fetch_sub(count, Ordering::AcqRel) == count {
            drop(Box::from_raw(block));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buffer_lives_until_the_last_message_is_closed() {
        let buffer = Bytes::from((0..=255).collect::<Vec<u8>>());
        let lender = Lender::new(&buffer, 3);
        let mut messages = [zmq_msg_t::default(); 8];
        for (frame, message) in buffer.chunks(32).zip(&mut messages) {
            lender.lend(frame, message);
        }
        drop(lender);
        for (frame, message) in buffer.chunks(32).zip(&mut messages) {
            assert!(!buffer.is_unique());
            // SAFETY: the message is initialised, and closed once.
            unsafe {
                assert_eq!(zmq_sys::zmq_msg_data(message).cast_const(), frame.as_ptr().cast());
                assert_eq!(zmq_sys::zmq_msg_size(message), frame.len());
                assert_eq!(zmq_sys::zmq_msg_close(message), 0);
            }
        }
        assert!(buffer.is_unique());
    }
}
