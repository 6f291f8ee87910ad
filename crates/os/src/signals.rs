//! Counts Ctrl-C, SIGTERM and SIGHUP, and lets a tool act around Ctrl-Z.

use std::ffi::c_int;
use std::io::{self, PipeWriter, Read};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use crate::threads::{start_thread, wake};

/// The exit code of a tool that a signal has cut short.
pub const INTERRUPTED: u8 = 130;

/// Signals this close together count as one. `timeout` signals its child and then its whole process
/// group, and no person presses Ctrl-C twice this fast.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(50);

static RECEIVED: AtomicU32 = AtomicU32::new(0);

/// The handler of SIGTSTP wakes the thread of [`on_suspend`] through this.
static SUSPEND_PIPE: OnceLock<PipeWriter> = OnceLock::new();

/// Whether a SIGTSTP has come that is neither acted on nor overtaken by a SIGCONT.
static IS_SUSPEND_PENDING: AtomicBool = AtomicBool::new(false);

/// Starts counting signals. SIGHUP stays ignored under `nohup`.
pub(crate) fn install() -> Result<(), ctrlc::Error> {
    // A parent may leave SIGCHLD ignored, and then the system discards each child's exit status.
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let under_nohup = ignore_hangup() == libc::SIG_IGN;
    let mut last: Option<Instant> = None;
    ctrlc::set_handler(move || {
        if last.is_some_and(|last| last.elapsed() < DUPLICATE_WINDOW) {
            return;
        }
        last = Some(Instant::now());
        // The main thread acts on the first two signals. A third means that it is stuck in a system
        // call.
        if RECEIVED.fetch_add(1, Relaxed) >= 2 {
            std::process::exit(INTERRUPTED.into());
        }
        wake();
    })?;
    if under_nohup {
        ignore_hangup();
    }
    Ok(())
}

/// Counts SIGQUIT too, for a program that must restore the terminal before it exits.
pub fn count_quit_too() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler that is copied serves any signal.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(libc::SIGTERM, std::ptr::null(), &mut action);
        libc::sigaction(libc::SIGQUIT, &action, std::ptr::null_mut());
    }
}

/// Acts as if two signals had arrived.
pub fn stop_at_once() {
    RECEIVED.fetch_max(2, Relaxed);
    wake();
}

/// How many signals have arrived.
pub fn received() -> u32 {
    RECEIVED.load(Relaxed)
}

/// Returns how SIGHUP was handled before.
fn ignore_hangup() -> libc::sighandler_t {
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) }
}

/// Calls `around` on a thread of its own for each SIGTSTP, unless that signal is ignored. Its
/// argument stops the process, and returns when it continues. A process may call this once.
pub fn on_suspend(around: impl Fn(fn()) + Send + 'static) -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    SUSPEND_PIPE.set(writer).map_err(|_| io::ErrorKind::AlreadyExists)?;
    start_thread("suspend", move || {
        while reader.read_exact(&mut [0]).is_ok() {
            if IS_SUSPEND_PENDING.load(SeqCst) {
                around(suspend_self);
            }
        }
    })?;
    let handler = note_suspend as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: the handler only uses atomics and `write`.
    unsafe {
        if libc::signal(libc::SIGTSTP, libc::SIG_IGN) != libc::SIG_IGN {
            libc::signal(libc::SIGCONT, handler);
            libc::signal(libc::SIGTSTP, handler);
        }
    }
    Ok(())
}

extern "C" fn note_suspend(signal: c_int) {
    let is_stop = signal == libc::SIGTSTP;
    let was_pending = IS_SUSPEND_PENDING.swap(is_stop, SeqCst);
    if let Some(pipe) = SUSPEND_PIPE.get().filter(|_| is_stop && !was_pending) {
        let _ = rustix::io::write(pipe, &[0]);
    }
}

/// Unlike SIGSTOP, SIGTSTP does not stop a process that no shell is left to continue.
fn suspend_self() {
    // SAFETY: the handler that is put back is the one that was there.
    unsafe {
        let handler = libc::signal(libc::SIGTSTP, libc::SIG_DFL);
        if IS_SUSPEND_PENDING.swap(false, SeqCst) {
            libc::raise(libc::SIGTSTP);
        }
        libc::signal(libc::SIGTSTP, handler);
    }
}
