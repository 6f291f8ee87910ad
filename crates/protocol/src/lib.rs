//! Reliable mode, as `docs/reference/protocol.md` specifies it. There are no sockets here and no clock: the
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

mod codec;
mod doubling;
mod extensions;
mod flow;
mod message;
mod output;
mod pace;
mod packet;
mod queues;
mod receive;
mod send;
mod sessions;
mod transfer;

pub mod worker;

pub use codec::ProtocolError;
pub use doubling::DoublingDelay;
pub use extensions::Extensions;
pub use flow::{Capacity, Event};
pub use message::{
    Batch, BatchBuilder, Block, Detail, History, JobId, Jobs, Layout, Load, Message, Outcome, Peer,
    Queue, Room, Span, Stamp, Ticket, Verdict,
};
pub use output::{
    Attempts, FIRST_OUTPUT_CREDIT, LARGEST_PIECE, OutputPiece, OutputSender, Stream, WIDE_WINDOW,
};
pub use pace::Pace;
pub use packet::{Frames, Hello, Packet, ProducerState, Range, Report, Role, Workers};
pub use queues::{MOST_QUEUES, Place, QueueName, Shelf, Switchboard};
pub use receive::{Intake, Producers};
pub use send::{Dispatcher, Owner, RetryPolicy, StandardReceivers};
pub use sessions::{Action, LEAST_TIMEOUT, LinkId, Sessions};
pub use transfer::{Part, Transfer};
