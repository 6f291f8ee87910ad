//! The receiving side of reliable mode.
//!
//! If only some of a relay's workers take blocks, a sender whose latest job was a block gets only
//! their credit, and a block that arrives too early waits in the relay. A sender without extensions
//! may pass on a block that no worker takes. That block is returned, and its sender gets no credit
//! until the relay's own credit changes or a job ends.

mod intake;
mod producers;
mod round_trip;
mod sender;

pub use intake::Intake;
pub use producers::Producers;
