//! Tells the user why a tool waits.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Shorter waits are part of normal running.
const EXPLAIN_AFTER: Duration = Duration::from_secs(1);

/// A reason for waiting.
#[derive(Clone, Debug)]
pub struct Wait {
    /// The kind of reason, for programs.
    pub kind: WaitKind,
    /// The reason and what would help, as a log line.
    pub advice: String,
}

impl Wait {
    pub fn too_few(wanted: u64, noun: &str, present: u64) -> Self {
        let noun = if wanted == 1 { noun.trim_end_matches('s') } else { noun };
        WaitKind::TooFewPeers
            .because(format!("waiting for {wanted} {noun} (--wait-for); {present} so far"))
    }
}

/// The kinds of reason for which a tool waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitKind {
    /// Nobody is connected.
    NoPeer,
    /// A peer connected, but its handshake failed.
    WrongPeer,
    /// There are fewer peers than `--wait-for` asks for.
    TooFewPeers,
    /// One endpoint has no peer, and the tool goes on with the others.
    OnePeerAbsent,
    /// A device is connected, but no consumer is behind it.
    NoWorker,
    /// No message has matched the subscribed topics yet.
    NothingMatches,
    /// A queue is full, so the tool takes no more.
    QueueFull,
    /// The tool is closing, and a receiver has not taken the last messages yet.
    SlowPeer,
    /// A reason that only a later version of fanpipe knows.
    #[serde(other)]
    Other,
}

impl WaitKind {
    /// Makes a [`Wait`] of this kind.
    pub fn because(self, advice: impl Into<String>) -> Wait {
        Wait { kind: self, advice: advice.into() }
    }

    /// Whether `--connect-timeout` runs during this wait.
    fn lacks_peers(self) -> bool {
        matches!(self, Self::NoPeer | Self::WrongPeer | Self::TooFewPeers)
    }
}

/// Follows the waits of one stage, and logs each kind of wait once, when it has lasted a second.
#[derive(Default)]
pub struct Explainer {
    waiting_since: Option<Instant>,
    alone_since: Option<Instant>,
    explained: Vec<WaitKind>,
}

impl Explainer {
    /// Takes note of why the stage waits now, or that it does not.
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
