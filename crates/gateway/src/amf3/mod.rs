//! Converts between JSON and a single AMF3 value with no envelope. Types that JSON lacks become
//! tagged objects, which `docs/feeds/gateway.md` lists.

mod decode;
mod encode;
mod number;

pub use decode::decode;
pub use encode::encode;
pub use number::check_number;

const MAX_DEPTH: usize = 64;

/// The most that decoding `input` may cost, roughly in bytes of memory. A reference costs as much
/// as the value that it refers to. The budget grows with the input, so that a tiny message cannot
/// cause a lot of work.
fn budget_for(input: &[u8]) -> usize {
    ((1 << 20) + 128 * input.len()).min(32 << 20)
}

const COST_OF_VALUE: usize = 100;
const COST_OF_BYTE: usize = 4;

const UNDEFINED: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const INTEGER: u8 = 4;
const DOUBLE: u8 = 5;
const STRING: u8 = 6;
const XML_DOCUMENT: u8 = 7;
const DATE: u8 = 8;
const ARRAY: u8 = 9;
const OBJECT: u8 = 10;
const XML: u8 = 11;
const BYTE_ARRAY: u8 = 12;

/// The reason why a value cannot be encoded or decoded.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Amf3Error {
    #[error("the AMF3 value is nested over {MAX_DEPTH} levels deep, or holds itself")]
    TooDeep,
    #[error("the AMF3 value is too large, counting each reference in full")]
    TooLarge,
    #[error("the AMF3 value is cut short")]
    Truncated,
    /// The input is malformed, or uses a type that is not supported.
    #[error("the AMF3 value has {0}")]
    Bad(&'static str),
    /// The JSON value cannot be represented in AMF3.
    #[error("AMF3 cannot hold {0}")]
    Unfit(&'static str),
    #[error("AMF3 cannot hold the number {0}; send it as a string")]
    Inexact(String),
}
