//! Converts between JSON and a single AMF3 value with no envelope. Types that JSON lacks become
//! tagged objects, which `docs/gateway.md` lists.

mod decode;
mod encode;
mod format;

pub use decode::decode;
pub use encode::encode;
pub use format::Amf3Error;
