//! How much time, memory and how many connections the clients may take.

use std::time::Duration;

use fanpipe_os::allow_open_files;

/// The bounds of one server. None is per address, since a whole room may share one.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest request body or WebSocket message, in bytes.
    pub max_message: usize,
    /// The most connections. The server takes fewer if the limit on open files is low, so raise
    /// that limit before it starts.
    pub connections: usize,
    /// The memory for large messages that are partly received. Others wait for their turn.
    pub bytes_in_flight: usize,
    /// How long a client may stall. A handler must answer within this time too.
    pub timeout: Duration,
}

impl Limits {
    /// The usual limits, for messages of up to `max_message` bytes.
    pub fn new(max_message: usize) -> Self {
        let timeout = Duration::from_secs(30);
        Self { max_message, connections: 10_000, bytes_in_flight: 64 << 20, timeout }
    }

    /// How often to write to a quiet subscriber, to learn whether it is still there.
    pub fn keep_alive(&self) -> Duration {
        self.timeout / 3
    }

    /// How many large messages may be received at once.
    pub(crate) fn large_messages(&self) -> usize {
        (self.bytes_in_flight / self.max_message.max(1)).max(2)
    }

    /// How long a large message may take while another one waits for its turn.
    pub(crate) fn turn(&self) -> Duration {
        self.timeout / 15
    }

    /// How many connections may be subscribers. The rest stay available for short requests.
    pub(crate) fn subscribers(&self) -> usize {
        self.connections - self.connections.div_ceil(16)
    }

    /// Leaves a quarter of the unused descriptors to the rest of the process.
    pub(crate) fn within_open_files(self) -> Self {
        let allowed = usize::try_from(allow_open_files(0)).unwrap_or(usize::MAX);
        let unused =
            allowed.saturating_sub(std::fs::read_dir("/dev/fd").map_or(0, Iterator::count));
        Self { connections: self.connections.min(unused - unused / 4).max(2), ..self }
    }
}
