//! Lets a tool act before Ctrl-Z stops it, and after it continues.

use std::ffi::c_int;
use std::io::{self, PipeWriter, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The signal handler wakes the thread through this.
static PIPE: OnceLock<PipeWriter> = OnceLock::new();

/// Whether a SIGTSTP has come that is neither acted on nor overtaken by a SIGCONT.
static IS_PENDING: AtomicBool = AtomicBool::new(false);

/// Calls `around` on a thread of its own for each SIGTSTP, unless that signal is ignored. Its
/// argument stops the process, and returns when it continues. A process may call this once.
pub fn on_suspend(around: impl Fn(fn()) + Send + 'static) -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    PIPE.set(writer).map_err(|_| io::ErrorKind::AlreadyExists)?;
    crate::thread::start_thread("suspend", move || {
        while reader.read_exact(&mut [0]).is_ok() {
            if IS_PENDING.load(SeqCst) {
                around(stop);
            }
        }
    })?;
    let handler = note as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: the handler only uses atomics and `write`.
    unsafe {
        if libc::signal(libc::SIGTSTP, libc::SIG_IGN) != libc::SIG_IGN {
            libc::signal(libc::SIGCONT, handler);
            libc::signal(libc::SIGTSTP, handler);
        }
    }
    Ok(())
}

extern "C" fn note(signal: c_int) {
    let is_stop = signal == libc::SIGTSTP;
    let was_pending = IS_PENDING.swap(is_stop, SeqCst);
    if let Some(pipe) = PIPE.get().filter(|_| is_stop && !was_pending) {
        let _ = rustix::io::write(pipe, &[0]);
    }
}

/// Unlike SIGSTOP, SIGTSTP does not stop a process that no shell is left to continue.
fn stop() {
    // SAFETY: the handler that is put back is the one that was there.
    unsafe {
        let handler = libc::signal(libc::SIGTSTP, libc::SIG_DFL);
        if IS_PENDING.swap(false, SeqCst) {
            libc::raise(libc::SIGTSTP);
        }
        libc::signal(libc::SIGTSTP, handler);
    }
}
