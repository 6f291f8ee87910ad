//! Who this process is.

use std::sync::LazyLock;

/// Random, and new with each process. It names the run in job ids, and the tool to its peers.
pub fn process_id() -> u64 {
    static ID: LazyLock<u64> = LazyLock::new(random_id);
    *ID
}

pub fn random_id() -> u64 {
    // On the wire, 0 stands for nobody.
    getrandom::u64().expect("Linux always has random numbers").max(1)
}

pub(crate) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// How a person can find this process.
pub(crate) fn host_and_pid() -> String {
    format!("{}:{}", host(), std::process::id())
}
