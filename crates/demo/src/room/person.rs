//! One attendee, who is a consumer and may be a producer too. Their jobs are in the ledger.

use std::time::Instant;

pub struct Person {
    pub tag: u32,
    pub name: String,
    /// The secret that their browser has made up. Every page that has it shows this person.
    pub token: String,
    /// How many pages show this person now.
    pub pages: usize,
    /// When a page last did.
    pub last_seen: Instant,
    /// When they last sent a message, and the key that their page gave it.
    pub last_message: Option<(Instant, String)>,
    /// Counts this person's crashes. Each one takes their socket with it.
    pub crashes: u64,
    /// Set from a crash until the restart.
    pub is_crashed: bool,
}

impl Person {
    pub fn new(tag: u32, name: &str, token: &str, now: Instant) -> Self {
        Self {
            tag,
            name: name.into(),
            token: token.into(),
            pages: 0,
            last_seen: now,
            last_message: None,
            crashes: 0,
            is_crashed: false,
        }
    }
}
