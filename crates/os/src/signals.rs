//! Counts Ctrl-C, SIGTERM and SIGHUP, and lets a tool act around Ctrl-Z.

use std::ffi::c_int;
use std::io::{self, PipeWriter, Read};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use crate::inherited::INHERITED;
use crate::threads::{start_thread, wake};

/// The exit code of a tool that a signal has cut short.
pub const INTERRUPTED: u8 = 130;

/// Signals this close together count as one. `timeout` signals its child and then its whole process
/// group, and no person presses Ctrl-C twice this fast.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(50);

/// A signal that ends the reader of stdout reaches this process within this time, if at all.
const GROUP_WINDOW: Duration = Duration::from_millis(100);

static RECEIVED: AtomicU32 = AtomicU32::new(0);

static STARTED: OnceLock<Instant> = OnceLock::new();

/// Until when a signal is a duplicate, in microseconds from `STARTED`.
static DUPLICATE_UNTIL: AtomicU64 = AtomicU64::new(0);

/// The handler of SIGTSTP wakes the thread of [`on_suspend`] through this.
static SUSPEND_PIPE: OnceLock<PipeWriter> = OnceLock::new();

/// What a tool does around a pause. Its argument returns when the pause is over.
type AroundPause = dyn Fn(&mut dyn FnMut()) + Send + Sync;

static AROUND_PAUSE: OnceLock<Box<AroundPause>> = OnceLock::new();

/// Whether a SIGTSTP has come that is neither acted on nor overtaken by a SIGCONT.
static IS_SUSPEND_PENDING: AtomicBool = AtomicBool::new(false);

/// Starts counting signals. SIGHUP stays ignored under `nohup`.
pub(crate) fn install() -> Result<(), ctrlc::Error> {
    STARTED.get_or_init(Instant::now);
    // A parent may leave SIGCHLD ignored, and then the system discards each child's exit status.
    // SAFETY: the default action runs no code of ours.
    unsafe { set_action(libc::SIGCHLD, libc::SIG_DFL) };
    ctrlc::set_handler(|| count(libc::SIGINT))?;
    // `ctrlc` could take these two as well, but it does not say which signal has come.
    start_counting(libc::SIGTERM);
    if !INHERITED.ignores(libc::SIGHUP) {
        start_counting(libc::SIGHUP);
    }
    // A write beyond `ulimit -f` then fails, where this signal would kill the tool. Unlike an ignored
    // signal, one with a handler has its default action again after `exec`.
    if !INHERITED.ignores(libc::SIGXFSZ) {
        // SAFETY: the handler does nothing.
        unsafe { set_action(libc::SIGXFSZ, discard as extern "C" fn(c_int) as libc::sighandler_t) };
    }
    Ok(())
}

pub(crate) extern "C" fn discard(_: c_int) {}

/// Counts SIGQUIT too, for a program that must restore the terminal before it exits.
pub fn count_quit_too() {
    start_counting(libc::SIGQUIT);
}

fn start_counting(signal: c_int) {
    // SAFETY: the handler only uses atomics, the clock, `write` and `_exit`.
    unsafe { set_action(signal, count as extern "C" fn(c_int) as libc::sighandler_t) };
}

extern "C" fn count(signal: c_int) {
    let now = STARTED.get().map_or(Duration::ZERO, Instant::elapsed);
    let [now, until] = [now, now + DUPLICATE_WINDOW].map(|time| time.as_micros() as u64);
    // A terminal that closes sends one hang-up through its shell, and another as the shell exits.
    // Nobody is there to ask for haste.
    let is_repeated_hang_up = signal == libc::SIGHUP && received() > 0;
    let begin_window = |old| (now >= old).then_some(until);
    if is_repeated_hang_up || DUPLICATE_UNTIL.fetch_update(SeqCst, SeqCst, begin_window).is_err() {
        return;
    }
    // The main thread acts on the first two signals. A third means that it is stuck in a system call.
    if RECEIVED.fetch_add(1, Relaxed) >= 2 {
        // SAFETY: it ends the process without running any more of our code.
        unsafe { libc::_exit(INTERRUPTED.into()) };
    }
    wake();
}

/// Acts as if a SIGHUP had arrived.
pub(crate) fn hang_up() {
    count(libc::SIGHUP);
}

/// Waits briefly for a signal that another process of the pipeline may have had first. Only the
/// first call waits.
pub(crate) fn await_group_signal() {
    static AWAITED: Once = Once::new();
    AWAITED.call_once(|| {
        let start = Instant::now();
        while received() == 0 && start.elapsed() < GROUP_WINDOW {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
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

/// Calls `around` on a thread of its own for each SIGTSTP, unless that signal is ignored. Its
/// argument stops the process, and returns when it continues. A process may call this once.
pub fn on_suspend(around: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    SUSPEND_PIPE.set(writer).map_err(|_| io::ErrorKind::AlreadyExists)?;
    AROUND_PAUSE.get_or_init(|| Box::new(around));
    start_thread("suspend", move || {
        while reader.read_exact(&mut [0]).is_ok() {
            if IS_SUSPEND_PENDING.load(SeqCst) {
                pause_during(suspend_self);
            }
        }
    })?;
    let handler = note_suspend as extern "C" fn(c_int) as libc::sighandler_t;
    if !INHERITED.ignores(libc::SIGTSTP) {
        // SAFETY: the handler only uses atomics and `write`.
        unsafe {
            set_action(libc::SIGCONT, handler);
            set_action(libc::SIGTSTP, handler);
        }
    }
    Ok(())
}

/// Pauses the tool's work as SIGTSTP would, until `wait` returns. The process itself is not stopped.
pub fn pause_during(mut wait: impl FnMut()) {
    match AROUND_PAUSE.get() {
        Some(around) => around(&mut wait),
        None => wait(),
    }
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
        let handler = set_action(libc::SIGTSTP, libc::SIG_DFL);
        // Unblocking runs the handler of a SIGCONT that still waits for another thread to wake.
        // Raising SIGTSTP would discard that signal, and nothing would continue this process.
        with_all_blocked(|| ());
        if IS_SUSPEND_PENDING.swap(false, SeqCst) {
            libc::raise(libc::SIGTSTP);
        }
        set_action(libc::SIGTSTP, handler);
    }
}

pub(crate) fn action_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Returns the old action. A handler runs with all signals blocked, and system calls resume after it.
///
/// # Safety
///
/// A handler must be safe to run in the middle of any other code.
pub(crate) unsafe fn set_action(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and the caller vouches for the handler.
    unsafe {
        let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags, new.sa_mask) = (action, libc::SA_RESTART, all_signals());
        libc::sigaction(signal, &new, &mut old);
        old.sa_sigaction
    }
}

/// Changes the calling thread's mask, if `signals` are given, and returns the old mask.
pub(crate) fn set_mask(how: c_int, signals: Option<&libc::sigset_t>) -> libc::sigset_t {
    // SAFETY: all zeros is a valid set, and the new one may be null.
    unsafe {
        let mut old = std::mem::zeroed();
        libc::pthread_sigmask(how, signals.map_or(std::ptr::null(), std::ptr::from_ref), &mut old);
        old
    }
}

pub(crate) fn block_interrupts() {
    // SAFETY: all zeros is the empty set, to which the calls add.
    let signals = unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGINT);
        libc::sigaddset(&mut signals, libc::SIGHUP);
        signals
    };
    set_mask(libc::SIG_BLOCK, Some(&signals));
}

pub(crate) fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let old = set_mask(libc::SIG_BLOCK, Some(&all_signals()));
    let result = work();
    set_mask(libc::SIG_SETMASK, Some(&old));
    result
}

fn all_signals() -> libc::sigset_t {
    // SAFETY: all zeros is a valid set, which the call fills.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        all
    }
}
