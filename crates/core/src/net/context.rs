//! The one ZeroMQ context of the process.

use std::sync::LazyLock;

/// It is never terminated, because that would block. `Flush` finds out in another way when a socket
/// has sent everything.
pub static CONTEXT: LazyLock<zmq::Context> = LazyLock::new(|| {
    let context = zmq::Context::new();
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

extern "C" fn exit_for_lack_of_threads(_signal: libc::c_int) {
    let line = b"error: cannot start ZeroMQ's threads (see ulimit -u and ulimit -n)\n";
    let _ = rustix::io::write(rustix::stdio::stderr(), line);
    // SAFETY: `_exit` runs no code of ours.
    unsafe { libc::_exit(2) }
}
