//! The limit on open files. Each peer and each pipe of a command uses one.

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::platform::MOST_OPEN_FILES;

const LEAST: u64 = 64;

/// Raises the limit on open files towards `wanted`, and returns the new limit. Commands inherit it,
/// and some old programs break under a high one, so a tool asks for no more than it needs.
pub fn allow_open_files(wanted: u64) -> u64 {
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
