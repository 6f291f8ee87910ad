//! Keeps a reliable stage working for a caller that never calls `Stage::transmit`.
//!
//! That method is optional, so a wrapper from another crate may not pass it on. Such a wrapper
//! expects `Sink::hear` and `Source::offer` to send.

/// Remembers whether a stage's caller has ever called `transmit`.
#[derive(Default)]
pub struct TransmitFallback {
    caller_transmits: bool,
}

impl TransmitFallback {
    /// Call it from `transmit`.
    pub fn disable(&mut self) {
        self.caller_transmits = true;
    }

    /// Whether `hear` and `offer` have to send what they have noted.
    pub fn is_needed(&self) -> bool {
        !self.caller_transmits
    }
}
