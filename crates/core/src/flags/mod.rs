//! The command-line flags that several tools share, and the configs that they make.

mod groups;
mod help;
mod parse;
mod values;

pub use groups::{
    CommonFlags, FailureFlags, FormatFlags, ReceiverFlags, SecurityFlags, SenderFlags, ToolFlags,
};
pub use help::everyday;
pub use parse::parse;
pub use values::{duration, mode, output_file, positive, size_up_to};
