//! What a tool tells `fanpipe top`: its counts and connections, but never the contents of a message.
//!
//! Reports are JSON, sent on PUB sockets of their own. Each tool binds one socket in a private
//! folder, and connects one to each `--report` address. A remote worker of a run also forwards its
//! reports to the run, which relays them.

mod folder;
mod listener;
mod relay;
mod reporter;
mod schema;

pub use folder::own_socket;
pub use listener::{Listener, ListenerEvent};
pub use relay::{Relay, forward_reports};
pub use reporter::Reporter;
pub use schema::{Arrival, Figures, Kind, PORT, SpoolCounts, ToolReport, VERSION};
