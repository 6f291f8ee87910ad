//! `fanpipe-device --spool`: a queue on disk, between the device's source and its real sink.
//!
//! ```text
//! source --> Spool --> sink          the main thread, which never blocks
//!             |  ^
//!             v  |
//!        store thread --> store      a thread that commits in groups, and reads ahead
//!                           ^
//!                     fanpipe spool  commands in other processes
//! ```
//!
//! | folder | job |
//! |---|---|
//! | `store` | the files, the tables and their transactions |
//! | `device` | what runs inside the device |
//! | `command` | `fanpipe spool` |
//! | `repair` | rebuilding a damaged spool |

mod command;
mod device;
mod error;
mod repair;
mod store;
mod wording;

pub use command::Command;
pub use device::{Spool, SpoolConfig};
