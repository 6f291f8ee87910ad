//! Where the slots' threads leave pieces of output for the main thread, and wait for credit.

use std::sync::{Condvar, Mutex, MutexGuard};

use fanpipe_protocol::{OutputSender, Ticket};

#[derive(Default)]
pub struct Outbox {
    sender: Mutex<OutputSender>,
    credit_came: Condvar,
}

impl Outbox {
    pub fn sender(&self) -> MutexGuard<'_, OutputSender> {
        self.sender.lock().expect("no holder panics")
    }

    /// The same, as soon as this job has credit.
    pub(super) fn sender_with_credit(&self, job: Ticket) -> MutexGuard<'_, OutputSender> {
        let waited = self.credit_came.wait_while(self.sender(), |sender| sender.credit(job) == 0);
        waited.expect("no holder panics")
    }

    pub(super) fn add_credit(&self, job: Ticket, more: u64) {
        self.sender().add_credit(job, more);
        self.credit_came.notify_all();
    }
}
