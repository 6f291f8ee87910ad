//! Reliable mode, as `docs/protocol.md` specifies it. There are no sockets here and no clock: the
//! caller carries the packets and tells the time.
//!
//! ```text
//!    producer                       device                       consumer
//! Owner, Dispatcher  -- JOBS -->  Intake, Dispatcher  -- JOBS -->  Intake
//!                   <-- REPORT --                    <-- REPORT --
//! ```
//!
//! A [`Dispatcher`] deals jobs to the receivers that have credit. An [`Intake`] grants that credit
//! and reports outcomes. Only an [`Owner`] retries. [`Sessions`] keeps track of the peers.
//! The `worker` module decides when a worker starts the jobs that it has been dealt.
//!
//! This crate serves the fanpipe tools alone. What a release has exported keeps its signature.

mod codec;
mod flow;
mod packet;
mod receive;
mod send;
mod sessions;
// It is public only because the consumer is another crate.
#[doc(hidden)]
pub mod worker;

pub use codec::Fault;
pub use flow::{News, Offer};
pub use packet::{Crew, Frames, Hello, Packet, Range, Report, Role, Standing};
pub use receive::{Census, Intake};
pub use send::{Dispatcher, Owner};
pub use sessions::{Action, LEAST_TIMEOUT, LinkId, Sessions};
