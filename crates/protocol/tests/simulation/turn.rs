//! What every simulated tool needs.

use std::time::{Duration, Instant};

use fanpipe_protocol::{Hello, Role};
use fastrand::Rng;

use crate::checker::Checker;
use crate::plan::Bug;

/// Every node's `--peer-timeout`.
pub const PEER_TIMEOUT: Duration = Duration::from_secs(2);

/// What a node can use during one turn of its loop.
pub struct Turn<'a> {
    pub now: Instant,
    /// Whether something has arrived from the network since its last turn.
    pub has_input: bool,
    pub rng: &'a mut Rng,
    pub checker: &'a mut Checker,
    pub bug: Option<Bug>,
}

pub fn hello(role: Role, id: u64) -> Hello {
    let (timeout, age) = (PEER_TIMEOUT, Duration::ZERO);
    Hello { role, id, name: String::new(), max_size: 100, timeout, age, is_extensible: true }
}
