//! Counts Ctrl-C, SIGTERM and SIGHUP.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::wake::wake;

/// The exit code of a tool that a signal has cut short.
pub const INTERRUPTED: u8 = 130;

/// Signals this close together count as one. `timeout` signals its child and then its whole process
/// group, and no person presses Ctrl-C twice this fast.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(50);

static RECEIVED: AtomicU32 = AtomicU32::new(0);

/// Starts counting signals. SIGHUP stays ignored under `nohup`.
pub fn install() -> Result<(), ctrlc::Error> {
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
        if RECEIVED.fetch_add(1, Ordering::Relaxed) >= 2 {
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
    RECEIVED.fetch_max(2, Ordering::Relaxed);
    wake();
}

/// How many signals have arrived.
pub fn received() -> u32 {
    RECEIVED.load(Ordering::Relaxed)
}

/// Returns how SIGHUP was handled before.
fn ignore_hangup() -> libc::sighandler_t {
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) }
}
