//! The one ZeroMQ context of the process.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use anyhow::anyhow;

use fanpipe_os::allow_open_files;

/// libzmq's default of 1023 is enough for only 341 endpoints, since a monitor takes two sockets
/// more. libzmq sets 12 bytes aside for each socket that it allows.
const MAX_SOCKETS: c_int = 16_384;

/// It is never terminated, because that would block. `Flush` finds out in another way when a socket
/// has sent everything.
pub static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
    // SAFETY: both calls take any argument, and libzmq checks for a null context.
    let context = unsafe {
        let context = zmq_sys::zmq_ctx_new();
        zmq_sys::zmq_ctx_set(context, zmq_sys::ZMQ_MAX_SOCKETS as c_int, MAX_SOCKETS);
        Context(context)
    };
    // libzmq starts its threads with the first socket, and aborts if the system refuses one.
    // SAFETY: the handler makes only calls that are safe in a signal handler.
    unsafe {
        let before = libc::signal(
            libc::SIGABRT,
            exit_for_lack_of_threads as *const () as libc::sighandler_t,
        );
        drop(context.socket(zmq::PAIR));
        libc::signal(libc::SIGABRT, before);
    }
    context
});

/// The `zmq` crate's own context has no way to raise the limit on sockets.
pub struct Context(*mut c_void);

// SAFETY: libzmq allows any thread to use a context, and several at once.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn socket(&self, kind: zmq::SocketType) -> anyhow::Result<zmq::Socket> {
        let number = match kind {
            zmq::PAIR => zmq_sys::ZMQ_PAIR,
            zmq::PUB => zmq_sys::ZMQ_PUB,
            zmq::SUB => zmq_sys::ZMQ_SUB,
            zmq::REQ => zmq_sys::ZMQ_REQ,
            zmq::REP => zmq_sys::ZMQ_REP,
            zmq::DEALER => zmq_sys::ZMQ_DEALER,
            zmq::ROUTER => zmq_sys::ZMQ_ROUTER,
            zmq::PULL => zmq_sys::ZMQ_PULL,
            zmq::PUSH => zmq_sys::ZMQ_PUSH,
            zmq::XPUB => zmq_sys::ZMQ_XPUB,
            zmq::XSUB => zmq_sys::ZMQ_XSUB,
            zmq::STREAM => zmq_sys::ZMQ_STREAM,
        } as c_int;
        // SAFETY: the context is never terminated, and a new socket has no other owner.
        unsafe {
            let socket = zmq_sys::zmq_socket(self.0, number);
            if socket.is_null() {
                return Err(explain(zmq::Error::from_raw(zmq_sys::zmq_errno())));
            }
            Ok(zmq::Socket::from_raw(socket))
        }
    }
}

/// Says which limit has kept a socket from opening. libzmq gives the same error for both.
pub fn explain(error: zmq::Error) -> anyhow::Error {
    if error != zmq::Error::EMFILE {
        return error.into();
    }
    match allow_open_files(0) {
        files if files <= MAX_SOCKETS as u64 => {
            anyhow!("the limit of {files} open files is reached; raise `ulimit -n`")
        }
        files => anyhow!(
            "either the limit of {MAX_SOCKETS} ZeroMQ sockets is reached, of which each endpoint \
             takes three, or that of {files} open files (see `ulimit -n`)"
        ),
    }
}

extern "C" fn exit_for_lack_of_threads(_signal: libc::c_int) {
    let line = b"error: cannot start ZeroMQ's threads (see ulimit -u and ulimit -n)\n";
    let _ = rustix::io::write(rustix::stdio::stderr(), line);
    // SAFETY: `_exit` runs no code of ours.
    unsafe { libc::_exit(2) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::thread::JoinHandleExt;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_signal_makes_no_call_fail() {
        extern "C" fn discard(_: c_int) {}
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGUSR1, discard as extern "C" fn(c_int) as usize) };
        let [sender, receiver] = [(); 2].map(|()| CONTEXT.socket(zmq::PAIR).unwrap());
        sender.bind("inproc://signalled").unwrap();
        let thread = std::thread::spawn(move || {
            receiver.connect("inproc://signalled")?;
            receiver.recv_bytes(0)
        });
        for _ in 0..50 {
            // SAFETY: the thread has not been joined, so its id is valid.
            unsafe { libc::pthread_kill(thread.as_pthread_t(), libc::SIGUSR1) };
            std::thread::sleep(Duration::from_millis(1));
        }
        if !thread.is_finished() {
            sender.send("a", 0).unwrap();
        }
        assert_eq!(thread.join().unwrap(), Ok(b"a".to_vec()));
    }
}
