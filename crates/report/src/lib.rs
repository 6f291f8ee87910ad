//! What a tool tells `fanpipe top`: its counts, its connections and its running jobs.
//!
//! Reports are JSON, sent on PUB sockets of their own. Each tool binds one socket in a private
//! folder, and connects one to each `--report` address. A remote worker of a run also forwards its
//! reports to the run, which relays them.
//!
//! The start of a running job's text is all that a report holds of any message. It is left out of
//! what goes to a `--report` address, since that link may be open to others.

mod folder;
mod listener;
mod relay;
mod reporter;
mod schema;

pub use folder::own_socket;
pub use listener::{Listener, ListenerEvent};
pub use relay::{Relay, forward_reports};
pub use reporter::{Details, Reporter, uptime_at};
pub use schema::{
    Arrival, Figures, Kind, PORT, RunningJob, Slots, SpoolCounts, ToolReport, VERSION,
};
