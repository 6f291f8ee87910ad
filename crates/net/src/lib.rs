//! ZeroMQ sockets, with workarounds for the library's pitfalls.
//!
//! Each [`Endpoint`] has a [`Port`], which is one socket together with what is known of its peers.
//! The [`Ports`] of one side of a tool are served in turn.

mod address;
mod advice;
mod context;
mod flush;
pub mod frames;
mod handshake;
mod ipc;
mod listener;
mod lookup;
mod mode;
mod monitor;
mod monitored;
mod options;
mod port;
mod ports;
pub mod raw;
mod security;
mod target;
mod twin;
mod waiting;
mod watch;
mod watched;
mod wiring;

pub use address::{Address, Endpoint, make_private, resolve};
pub use flush::Flush;
pub use ipc::remove_if_dead;
pub use mode::Mode;
pub use monitored::Connection;
pub use options::{DEFAULT_HWM, Pattern, SocketLimits, SocketOptions};
pub use port::{Port, check_endpoint};
pub use ports::{Ports, Side};
pub use security::credentials::CredentialFiles;
pub use security::files::{generate_keys, read_secret};
pub use security::zap::{install_credentials, password_file};
pub use waiting::{Explainer, Wait, WaitKind};
pub use watch::Watch;
pub use wiring::{Attachment, alias_of};
