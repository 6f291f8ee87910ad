//! How fast a count has been growing lately.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The rate is taken over this long, or over the last few changes if those are further apart.
const WINDOW: Duration = Duration::from_secs(3);
const MIN_CHANGES: usize = 5;

/// The rate is zero once the count has not changed for this long, and for three times its usual
/// pause.
const MIN_IDLE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct Rate {
    /// Each new count, and when it was first seen.
    changes: VecDeque<(Instant, u64)>,
}

impl Rate {
    pub fn note(&mut self, count: u64, now: Instant) {
        if self.changes.back().is_none_or(|&(_, last)| last != count) {
            if self.changes.len() > MIN_CHANGES && self.per_second(now) == 0.0 {
                self.changes.clear();
            }
            self.changes.push_back((now, count));
        }
        while self.changes.len() > MIN_CHANGES && now - self.changes[0].0 > WINDOW {
            self.changes.pop_front();
        }
    }

    pub fn per_second(&self, now: Instant) -> f64 {
        let (Some(&(start, first)), Some(&(end, last))) =
            (self.changes.front(), self.changes.back())
        else {
            return 0.0;
        };
        // A single change says nothing about the usual pause.
        let steps = self.changes.len() as u32 - 1;
        let usual_pause = if steps > 1 { (end - start) / steps } else { Duration::ZERO };
        if end == start || now - end > MIN_IDLE_TIME.max(3 * usual_pause) {
            return 0.0;
        }
        last.saturating_sub(first) as f64 / (end - start).as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_count_has_a_rate_and_a_still_one_has_none() {
        let (mut rate, start) = (Rate::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        (0..100).for_each(|second| rate.note(second / 10, at(second)));
        assert_eq!(rate.per_second(at(99)), 0.1);
        assert_eq!(rate.per_second(at(121)), 0.0);
    }
}
