//! How messages are written in a file or a pipe.

pub mod csv;
mod decoder;
mod encoder;
pub mod frames;
mod kind;
mod text_file;

pub use decoder::{Decoder, Piece};
pub use encoder::Encoder;
pub use kind::Format;
pub use text_file::read_text;
