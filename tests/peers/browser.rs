//! What the tests of pages share. `browser.py` drives the browsers.

use crate::script;
use crate::support::*;

/// Makes a test in each browser for each named part of a script, such as a function. It calls
/// `$passes(function, browser)`, and is named like `room::invitation::firefox`.
macro_rules! browser_tests {
    ($passes:ident: $($function:ident),* $(,)?) => {$(
        mod $function {
            #[test]
            fn chromium() {
                super::$passes(stringify!($function), "chromium");
            }

            #[test]
            fn firefox() {
                super::$passes(stringify!($function), "firefox");
            }
        }
    )*};
}

pub(crate) use browser_tests;

/// A test that times out kills only its script.
fn leaves_nothing_running(_test: &str, browser: &str) {
    let scene = Scene::new();
    let stuck = scene.start(format!("{} {browser}", script("tests/peers/browser_stuck.py")));
    let pids = stuck.await_lines(1);
    let is_running = |pid: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z "))
    };
    assert_eq!(pids.split_whitespace().filter(|pid| is_running(pid)).count(), 2);
    drop(stuck);
    eventually("the end of the browser", || !pids.split_whitespace().any(is_running));
}

browser_tests! { leaves_nothing_running: a_killed_script }
