//! The names by which this process is known.

use std::sync::LazyLock;

/// A random number that is new for each process. It identifies the run in job ids, and the tool to
/// its peers.
pub fn process_id() -> u64 {
    static ID: LazyLock<u64> = LazyLock::new(random_id);
    *ID
}

/// A random number that is never 0.
pub fn random_id() -> u64 {
    // On the wire, 0 means "no process".
    getrandom::u64().expect("the system always has random numbers").max(1)
}

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// How a person can find this process.
pub fn host_and_pid() -> String {
    format!("{}:{}", host(), std::process::id())
}
