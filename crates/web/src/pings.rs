//! The pings of a WebSocket. Each carries the number of messages that were sent before it, so its
//! answer shows how far the client has read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Bytes;
use axum::extract::ws::Message as Frame;

/// A ping waits behind the messages that were sent before it. So pings are also put among the
/// messages, and a client that is behind answers them as it reads on.
const MESSAGES_PER_PING: u64 = 16;

#[derive(Default)]
pub struct Pings {
    sent: AtomicU64,
    read: AtomicU64,
    /// Is told how many messages the client has read. With it, a ping follows every message.
    pub confirm: Option<Box<dyn Fn(u64) + Send + Sync>>,
}

impl Pings {
    pub fn ping(&self) -> Frame {
        Frame::Ping(Bytes::copy_from_slice(&self.sent.load(Relaxed).to_be_bytes()))
    }

    /// Returns the frames to write for `message`: itself, and the pings that belong around it.
    pub fn around(&self, message: Frame) -> impl Iterator<Item = Frame> + use<> {
        let (earlier, confirms) = (self.sent.load(Relaxed), self.confirm.is_some());
        // A client may read nothing more while it handles a message. If no ping is on its way, it
        // gets one first, so that it has the whole timeout for that.
        let before = (confirms && self.read.load(Relaxed) == earlier).then(|| self.ping());
        self.sent.store(earlier + 1, Relaxed);
        let after =
            (confirms || (earlier + 1).is_multiple_of(MESSAGES_PER_PING)).then(|| self.ping());
        [before, Some(message), after].into_iter().flatten()
    }

    /// A client may also send pongs unasked, with any payload.
    pub fn note_pong(&self, payload: &[u8]) {
        let unconfirmed = self.read.load(Relaxed) + 1..=self.sent.load(Relaxed);
        if let Ok(count) = payload.try_into().map(u64::from_be_bytes)
            && unconfirmed.contains(&count)
        {
            self.read.store(count, Relaxed);
            self.confirm.iter().for_each(|confirm| confirm(count));
        }
    }
}
