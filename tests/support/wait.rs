//! Waiting with a time limit.

use std::time::{Duration, Instant};

/// The limit on every wait. It is generous, because only a failing test reaches it.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `condition` holds. Use it for events that no log announces, such as a new file.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
