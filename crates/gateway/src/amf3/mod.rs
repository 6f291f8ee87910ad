//! One bare AMF3 value, as JSON. What JSON lacks is tagged, as `docs/gateway.md` lists.

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;

const DEEPEST: usize = 64;

/// Roughly the memory that a decoded value may take. A reference counts as what it refers to.
const BUDGET: usize = 32 << 20;
const COST_OF_VALUE: usize = 100;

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
    #[error("the AMF3 value would take over {} MiB", BUDGET >> 20)]
    TooLarge,
    #[error("the AMF3 value is cut short")]
    Truncated,
    #[error("the AMF3 value has {0}")]
    Bad(&'static str),
    #[error("AMF3 cannot hold {0}")]
    Unfit(&'static str),
}
