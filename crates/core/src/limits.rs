//! The limit on open files, of which each peer and each command's pipe takes one.

use std::net::Shutdown;
use std::os::fd::RawFd;
use std::sync::Once;

use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::SockRef;

use crate::net::raw;

/// Peers may fill three quarters of the limit, or all but this many.
const MOST_SPARE: u64 = 4096;

/// Raises the limit towards `wanted`, and returns what it is then. Commands inherit it, and some
/// old programs break under a high one, so a tool asks for no more than it needs.
pub fn allow_open_files(wanted: u64) -> u64 {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|now| now.max(wanted.min(limit.maximum.unwrap_or(wanted))));
    let _ = setrlimit(Resource::Nofile, limit);
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Hangs up on a new connection that leaves too few descriptors. With none left, libzmq spins on a
/// TCP port and aborts on an ipc one. The lowest free number is always used, so this one tells.
pub(crate) fn turn_away_if_short(connection: RawFd) {
    static WARNED: Once = Once::new();
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    if connection as u64 >= limit - MOST_SPARE.min(limit / 4) {
        let _ = raw::with_descriptor(connection, |fd| SockRef::from(&fd).shutdown(Shutdown::Both));
        WARNED.call_once(|| {
            log::warn!(
                "new peers are turned away, as they would use up the limit of {limit} open files; \
                 raise `ulimit -n`, or LimitNOFILE in a systemd unit"
            );
        });
    }
}
