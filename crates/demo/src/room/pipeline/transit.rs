//! Finds the jobs that were on a connection just as it closed. In plain mode nobody is told of them.

use crate::room::ledger::{JobId, Ledger};

/// While the device has no queue, a job arrives before the device has reported this many times.
/// Unlike a clock, its reports stop while a busy machine holds it up.
const SETTLING_REPORTS: u32 = 5;

#[derive(Default)]
pub struct Transit {
    /// The jobs that were on the way at the last check, in order.
    earlier: Vec<JobId>,
    /// How often the device has reported since then.
    reports: u32,
}

impl Transit {
    /// Takes note of a new report from the device, which gives the length of its queue.
    pub fn check(&mut self, ledger: &mut Ledger, queue: u64) {
        self.reports += 1;
        if queue > 0 {
            *self = Self::default();
        } else if self.reports == SETTLING_REPORTS {
            let (late, recent): (Vec<_>, _) =
                ledger.on_the_way().partition(|job| self.earlier.binary_search(job).is_ok());
            late.into_iter().for_each(|job| ledger.give_up(job));
            *self = Self { earlier: recent, reports: 0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::room::ledger::Party;

    #[test]
    fn a_job_that_does_not_arrive_is_lost_only_if_the_device_has_no_queue() {
        let (mut ledger, mut transit) = (Ledger::new(), Transit::default());
        ledger.send(Party::Flow, "job".into());
        ledger.let_go(ledger.account(Party::Flow).unsent[0]);
        let mut lost_after_reports = |queue| {
            (0..SETTLING_REPORTS).for_each(|_| transit.check(&mut ledger, queue));
            ledger.totals().lost
        };
        assert_eq!([1, 1, 0, 1, 0, 0].map(&mut lost_after_reports), [0, 0, 0, 0, 0, 1]);
    }
}
