//! The receiving side of reliable mode.

mod intake;
mod producers;
mod round_trip;
mod sender;

pub use intake::Intake;
pub use producers::Producers;
