//! Limits how many threads do something at once.

use std::sync::{Condvar, Mutex};

pub struct Permits {
    free: Mutex<usize>,
    freed: Condvar,
}

pub struct Permit<'a>(&'a Permits);

impl Permits {
    pub fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), freed: Condvar::new() }
    }

    /// Waits for a permit, which is given back when it is dropped.
    pub fn take(&self) -> Permit<'_> {
        let free = self.free.lock().expect("no holder panics");
        *self.freed.wait_while(free, |free| *free == 0).expect("no holder panics") -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock().expect("no holder panics") += 1;
        self.0.freed.notify_one();
    }
}
