//! What the tests of pages share. `browser.py` drives the browsers.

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
