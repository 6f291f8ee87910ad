//! The delay before something that keeps failing is tried again.

use std::time::Duration;

/// A delay that starts at `first`, and doubles each time until it reaches `longest`.
#[derive(Clone, Copy, Default)]
pub struct DoublingDelay {
    pub first: Duration,
    pub longest: Duration,
}

impl DoublingDelay {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The delay once it has doubled this many times.
    pub(crate) fn doubled(self, times: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(times)).min(self.longest)
    }

    /// The delay that follows `previous`. The one that follows zero is the first.
    pub fn after(self, previous: Duration) -> Duration {
        Self { first: previous, ..self }.doubled(1).max(self.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_doubles_up_to_the_longest() {
        let delay = DoublingDelay::new(Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|n| delay.doubled(n).as_secs()), [1, 2, 4, 5, 5]);
        let after = |previous| delay.after(Duration::from_secs(previous)).as_secs();
        assert_eq!([0, 1, 2, 4, u64::MAX].map(after), [1, 2, 4, 5, 5]);
    }
}
