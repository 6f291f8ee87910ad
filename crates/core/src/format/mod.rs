//! How messages are written in a file or a pipe.

#[doc(hidden)]
pub mod csv;
pub(crate) mod decoder;
pub(crate) mod encoder;
pub mod frames;
pub(crate) mod kind;
pub(crate) mod text_file;

pub use decoder::{Decoder, Piece};
pub use encoder::Encoder;
pub use kind::Format;
pub use text_file::read_text;
