//! The start and the end of every program's `main`.

use std::process::ExitCode;

use crate::{limits, logging, signals, threads};

/// The exit code of a tool that could not start, or whose flags or input are wrong.
pub const BAD_USAGE: u8 = 2;

/// The exit code that Rust gives to a panic on the main thread.
const PANICKED: i32 = 101;

/// How long the message may wait for a blocked stderr before SIGALRM ends the process.
const MESSAGE_SECONDS: u32 = 2;

/// Sets up logging and signals, and runs `body`, which returns the exit code. It logs an error from
/// `body` and turns it into an exit code too.
pub fn run_main(
    name: &str,
    level: log::LevelFilter,
    body: impl FnOnce() -> anyhow::Result<u8>,
) -> ExitCode {
    exit_on_panic();
    logging::install(name.into(), level);
    let run = || {
        limits::require_open_files()?;
        threads::open_wake_channel()?;
        signals::install()?;
        body()
    };
    let code = run().unwrap_or_else(|error| {
        log::error!("{error:#}");
        if signals::received() > 0 { signals::INTERRUPTED } else { BAD_USAGE }
    });
    logging::flush();
    ExitCode::from(code)
}

/// Tunes the C allocator, which libzmq uses too.
///
/// By default glibc gives a batch's pages back to the kernel as soon as it is freed, and the next
/// batch faults them in again. That takes half of a busy tool's time.
pub fn keep_freed_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set numbers, and no other thread runs yet.
    unsafe {
        /// Buffers up to this size are reused instead of mapped afresh.
        const LARGEST_REUSED: libc::c_int = 12 << 20;
        /// How much freed memory each of the allocator's arenas keeps.
        const KEPT: libc::c_int = 24 << 20;
        /// An arena grows by at least this much at a time.
        const STEP: libc::c_int = 4 << 20;

        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_REUSED);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT);
        libc::mallopt(libc::M_TOP_PAD, STEP);
    }
}

/// Ends the process when any thread panics. Otherwise the main thread would keep up its heartbeats
/// for work that will never finish.
fn exit_on_panic() {
    let print_message = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // SAFETY: it only sets a timer.
        unsafe { libc::alarm(MESSAGE_SECONDS) };
        print_message(panic);
        std::process::exit(PANICKED);
    }));
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_on_another_thread_ends_the_process() {
        const IN_CHILD: &str = "FANPIPE_TEST_PANIC";
        if std::env::var_os(IN_CHILD).is_some() {
            crate::run_main("tool", log::LevelFilter::Info, || {
                let _ = std::thread::spawn(|| panic!("on purpose")).join();
                Ok(0)
            });
            return;
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["a_panic_on_another_thread", "--nocapture"]).env(IN_CHILD, "1");
        let ended = child.output().unwrap();
        assert_eq!(ended.status.code(), Some(super::PANICKED));
        assert!(String::from_utf8_lossy(&ended.stderr).contains("on purpose"));
    }
}
