//! A destination's web subscribers, and the events that the gateway holds for them.

mod line;
mod mailbox;
pub mod queue;
pub mod topic;

use std::fmt;

use axum::extract::ws::Utf8Bytes;

/// A message as web subscribers get it.
#[derive(Clone)]
pub struct Event {
    pub id: EventId,
    /// One line of JSON. All subscribers share one copy of it.
    pub text: Utf8Bytes,
}

/// A place in a series of events. A topic has one series, and a queue one for each subscriber.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct EventId {
    /// This is random, so an id of another destination, or from before a restart, matches nothing.
    series: u64,
    /// How many events of the series there are up to this place.
    number: u64,
}

/// Where a subscription begins.
#[derive(Clone, Copy, Default)]
pub struct Start {
    /// The place just before its first event.
    pub id: EventId,
    /// Whether the client asked to resume from a place that the gateway does not know.
    pub has_gap: bool,
}

impl EventId {
    /// Reads a client's `Last-Event-ID`. Any other text gives an id that matches nothing.
    pub fn parse(text: &str) -> Self {
        let parsed = text.split_once('-').and_then(|(series, number)| {
            Some(Self {
                series: u64::from_str_radix(series, 16).ok()?,
                number: number.parse().ok()?,
            })
        });
        parsed.unwrap_or_default()
    }

    fn of_new_series() -> Self {
        Self { series: fanpipe_os::random_id(), number: 0 }
    }

    fn next(self) -> Self {
        Self { number: self.number.saturating_add(1), ..self }
    }

    fn previous(self) -> Self {
        Self { number: self.number.saturating_sub(1), ..self }
    }

    /// Whether this is a later place than `other`, in the same series.
    fn is_after(self, other: Self) -> bool {
        self.series == other.series && self.number > other.number
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.series, self.number)
    }
}
