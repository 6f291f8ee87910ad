//! The signal settings and the limit on open files that this process was started with. A tool
//! changes them for itself, and its children get them back.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::signals::{action_of, discard, set_action, set_mask};

/// No tool changes the action of a real-time signal, so those need no restoring.
const STANDARD_SIGNALS: Range<c_int> = 1..32;

/// The signals that a terminal or a shell sends to a whole process group.
const GROUP_SIGNALS: [c_int; 7] = {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU]
};

pub(crate) static INHERITED: LazyLock<Inherited> = LazyLock::new(Inherited::read);

/// The loader calls this before `main`, because Rust's runtime then starts to ignore SIGPIPE.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static READ_AT_START: extern "C" fn() = {
    extern "C" fn read() {
        LazyLock::force(&INHERITED);
    }
    read
};

pub(crate) struct Inherited {
    /// One bit for each signal, by its number.
    ignored: u32,
    mask: libc::sigset_t,
    open_files: Rlimit,
}

impl Inherited {
    fn read() -> Self {
        // With SIGCHLD ignored, the system discards each child's exit status. POSIX lets `exec`
        // reset it, and so do shells.
        let ignored = STANDARD_SIGNALS
            .filter(|&signal| signal != libc::SIGCHLD && action_of(signal) == libc::SIG_IGN);
        Self {
            ignored: ignored.map(|signal| 1 << signal).sum(),
            mask: set_mask(libc::SIG_BLOCK, None),
            open_files: getrlimit(Resource::Nofile),
        }
    }

    pub fn ignores(&self, signal: c_int) -> bool {
        self.ignored & (1 << signal) != 0
    }

    /// Whether a child would differ from a shell's without [`Self::restore`].
    pub fn needs_restoring(&self) -> bool {
        self.ignored != 0 || self.open_files != getrlimit(Resource::Nofile)
    }

    /// A new child calls this with all signals blocked, just before `exec`.
    ///
    /// Until it has its own group, a child gets the signals that are meant for ours. Ctrl-C would
    /// kill it. Ctrl-Z would stop it where the SIGCONT of `fg` does not reach, and the thread that
    /// waits for its `exec` would wait for ever. A handler that does nothing takes those signals,
    /// and `exec` replaces it with the default action.
    pub fn restore(&self) {
        let _ = setrlimit(Resource::Nofile, self.open_files);
        for signal in STANDARD_SIGNALS {
            let action = match signal {
                _ if self.ignores(signal) => libc::SIG_IGN,
                _ if GROUP_SIGNALS.contains(&signal) => discard as extern "C" fn(c_int) as usize,
                _ => libc::SIG_DFL,
            };
            // SAFETY: the only handler here does nothing.
            unsafe { set_action(signal, action) };
        }
        set_mask(libc::SIG_SETMASK, Some(&self.mask));
    }
}
