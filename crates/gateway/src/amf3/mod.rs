//! One bare AMF3 value, as JSON. What JSON lacks is tagged, as `docs/gateway.md` lists.

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;

const DEEPEST: usize = 64;

/// What a decoded value may cost, roughly in bytes of memory. A reference counts as what it refers
/// to, so the budget grows with the input: a tiny message must not be a lot of work.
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

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the AMF3 value is nested over {DEEPEST} deep, or holds itself")]
    TooDeep,
    #[error("the AMF3 value is too large, counting each reference in full")]
    TooLarge,
    #[error("the AMF3 value is cut short")]
    Truncated,
    #[error("the AMF3 value has {0}")]
    Bad(&'static str),
    #[error("AMF3 cannot hold {0}")]
    Unfit(&'static str),
}
