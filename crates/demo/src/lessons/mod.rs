//! The lessons' scripts.

mod distribution;
mod faults;
mod hub;

pub use distribution::{fair_queue, late_joiner, round_robin};
pub use faults::{crash, high_water, slow_worker};
