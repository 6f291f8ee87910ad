//! Tells the user why a tool waits.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Shorter waits are part of normal running.
const EXPLAIN_AFTER: Duration = Duration::from_secs(1);

/// A reason for waiting.
#[derive(Clone, Debug)]
pub struct Wait {
    pub kind: WaitKind,
    /// The reason and what would help, as a log line.
    pub advice: String,
}

impl Wait {
    pub(crate) fn too_few(wanted: u64, noun: &str, present: u64) -> Self {
        WaitKind::TooFewPeers
            .because(format!("waiting for {wanted} {noun} (--wait-for); {present} so far"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitKind {
    NoPeer,
    WrongPeer,
    TooFewPeers,
    OnePeerAbsent,
    NoWorker,
    NothingMatches,
    QueueFull,
    SlowPeer,
    /// A reason that only a later version of fanpipe knows.
    #[serde(other)]
    Other,
}

impl WaitKind {
    pub fn because(self, advice: impl Into<String>) -> Wait {
        Wait { kind: self, advice: advice.into() }
    }

    /// Whether `--connect-timeout` runs during this wait.
    fn lacks_peers(self) -> bool {
        matches!(self, Self::NoPeer | Self::WrongPeer | Self::TooFewPeers)
    }
}

/// Follows the waits of one stage, and explains each kind once.
#[derive(Default)]
pub struct Explainer {
    waiting_since: Option<Instant>,
    alone_since: Option<Instant>,
    explained: Vec<WaitKind>,
}

impl Explainer {
    pub fn observe(&mut self, wait: Option<&Wait>, now: Instant) {
        let alone = wait.is_some_and(|wait| wait.kind.lacks_peers());
        self.alone_since = alone.then(|| self.alone_since.unwrap_or(now));
        self.waiting_since = wait.map(|_| self.waiting_since.unwrap_or(now));
        if let (Some(wait), Some(since)) = (wait, self.waiting_since)
            && now - since >= EXPLAIN_AFTER
            && !self.explained.contains(&wait.kind)
        {
            log::info!("{}", wait.advice);
            self.explained.push(wait.kind);
        }
    }

    /// Whether the stage has lacked peers for `timeout`.
    pub fn alone_for(&self, timeout: Duration, now: Instant) -> bool {
        self.alone_since.is_some_and(|since| now - since >= timeout)
    }
}
