//! The command-line flags that several tools share. This is the only layer that uses clap.

mod groups;
mod parse;
pub(crate) mod security;
pub(crate) mod tool;
mod values;

pub use groups::RetryFlags;
pub use groups::{CommonFlags, FormatFlags, ReceiverFlags, SenderFlags};
pub use parse::parse;
pub use security::SecurityFlags;
pub use values::{duration, mode, output_file, positive, size_up_to};

pub use crate::settings::WhenFull;
