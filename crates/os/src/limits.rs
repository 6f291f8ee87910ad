//! The limit on open files. Each peer and each pipe of a command uses one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::platform::{FILES_PER_SOCKET, MOST_OPEN_FILES};

const LEAST: u64 = 64;

/// An endpoint has a socket, two more for its monitor, and a listener or a connection.
const FILES_PER_ENDPOINT: u64 = 3 * FILES_PER_SOCKET + 1;

/// Endpoints must leave this many for the standard streams, libzmq's threads and the like.
const FILES_BESIDE_ENDPOINTS: u64 = 32;

/// The most files that the tool has asked for, apart from those of its endpoints.
static WANTED: AtomicU64 = AtomicU64::new(LEAST);
static ENDPOINTS: AtomicU64 = AtomicU64::new(0);

/// Raises the limit on open files towards `wanted`, and returns the new limit. Children get the old
/// one back, because some programs break under a high one.
pub fn allow_open_files(wanted: u64) -> u64 {
    let wanted = WANTED.fetch_max(wanted, Relaxed).max(wanted);
    let wanted = wanted.saturating_add(open_endpoints() * FILES_PER_ENDPOINT);
    let wanted = MOST_OPEN_FILES.map_or(wanted, |most| wanted.min(most));
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|now| now.max(wanted.min(limit.maximum.unwrap_or(wanted))));
    let _ = setrlimit(Resource::Nofile, limit);
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Fails if the limit is too low, because libzmq aborts if it cannot open what it needs to start.
pub(crate) fn require_open_files() -> anyhow::Result<()> {
    let allowed = allow_open_files(LEAST);
    anyhow::ensure!(
        allowed >= LEAST,
        "{allowed} open files are too few; raise `ulimit -n` to {LEAST} or more"
    );
    Ok(())
}

pub fn open_endpoints() -> u64 {
    ENDPOINTS.load(Relaxed)
}

/// One endpoint's part of the limit, which is given back on drop.
pub struct EndpointFiles(());

impl EndpointFiles {
    /// Raises the limit if necessary. Without this check, libzmq would go on trying to connect with
    /// no descriptor left, and never say so.
    pub fn reserve() -> anyhow::Result<Self> {
        let others = ENDPOINTS.fetch_add(1, Relaxed);
        let (reserved, allowed) = (Self(()), allow_open_files(0));
        anyhow::ensure!(
            allowed >= (others + 1) * FILES_PER_ENDPOINT + FILES_BESIDE_ENDPOINTS,
            "the limit of {allowed} open files is enough for only {others} endpoints, as each \
             takes {FILES_PER_ENDPOINT}; raise `ulimit -n`, or LimitNOFILE in a systemd unit"
        );
        Ok(reserved)
    }
}

impl Drop for EndpointFiles {
    fn drop(&mut self) {
        ENDPOINTS.fetch_sub(1, Relaxed);
    }
}
