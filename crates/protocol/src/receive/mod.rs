//! The receiving side of reliable mode.

mod intake;
mod producers;
mod sender;

pub use intake::Intake;
pub use producers::Census;
