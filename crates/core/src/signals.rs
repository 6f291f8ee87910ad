//! Counts Ctrl-C, SIGTERM and SIGHUP.

use std::sync::atomic::{AtomicU32, Ordering};

static RECEIVED: AtomicU32 = AtomicU32::new(0);

pub(crate) fn install() -> Result<(), ctrlc::Error> {
    let under_nohup = ignore_hangup() == libc::SIG_IGN;
    ctrlc::set_handler(|| {
        // The main thread acts on the first two, unless a blocked stderr has it stuck.
        if RECEIVED.fetch_add(1, Ordering::Relaxed) >= 2 {
            std::process::exit(130);
        }
        crate::wake();
    })?;
    if under_nohup {
        ignore_hangup();
    }
    Ok(())
}

pub(crate) fn received() -> u32 {
    RECEIVED.load(Ordering::Relaxed)
}

/// Returns how SIGHUP was handled before.
fn ignore_hangup() -> libc::sighandler_t {
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) }
}
