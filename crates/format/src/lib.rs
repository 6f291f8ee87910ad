//! How messages are written in a file or a pipe, and how they fill placeholders.

mod blocks;
mod csv;
mod decoder;
mod encoder;
pub mod frames;
mod kind;
mod lines;
mod pool;
pub mod template;
mod text_file;

pub use blocks::BlockCutter;
pub use csv::{Columns, LONGEST_TITLE};
pub use decoder::Decoder;
pub use encoder::Encoder;
pub use kind::{Format, Piece};
pub use text_file::read_text;
