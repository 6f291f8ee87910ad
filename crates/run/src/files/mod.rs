//! `--copy` and `--fetch`: moves files between a run and its hosts.
//!
//! ```text
//!       run                               remote worker
//!     Paths, Server      <-- Channel -->  HostFiles, WorkFolder
//! ```
//!
//! A host never names a path. It asks for a numbered `--copy` of a job that it holds, or offers that
//! job's `--fetch`, and the run fills in its own placeholders. Files travel as an archive, which is
//! unpacked under a temporary name and then renamed. What is sent only once follows the worker's
//! config on its stdin. The local worker moves nothing, and has `LocalFiles`.

mod archive;
mod channel;
mod cleaner;
mod delivery;
mod folder;
mod host;
mod lease;
mod local;
mod outputs;
mod paths;
mod server;

pub use self::channel::Channels;
pub use self::cleaner::{Cleaner, Removal, clean_up_at_end_of_stdin};
pub use self::host::{HostFiles, send_once};
pub use self::local::LocalFiles;
pub use self::paths::{FileConfig, Paths, program_to_copy};
pub use self::server::Server;
