//! Ends the process when any thread panics. Otherwise the main thread would keep up its heartbeats
//! for work that will never finish.

/// The exit code that Rust gives to a panic on the main thread.
const PANICKED: i32 = 101;

/// How long the message may wait for a blocked stderr before SIGALRM ends the process.
const MESSAGE_SECONDS: u32 = 2;

pub(crate) fn install() {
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
