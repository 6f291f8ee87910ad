//! What a tool tells `fanpipe top`: its counts and connections, but never the contents of a message.
//!
//! Reports are JSON, sent on PUB sockets of their own. Each tool binds one socket in a private
//! folder, and connects one to each `--report` address.

mod folder;
mod listener;
pub(crate) mod reporter;
pub(crate) mod schema;

#[doc(hidden)]
pub use folder::own_socket;
pub use listener::{Heard, Listener};
#[doc(hidden)]
pub use schema::SpoolCounts;
pub use schema::{Arrival, Figures, Kind, PORT, Report, VERSION};
