//! Reads the fields of a frame in order, and stores them in a JSON object.

use data_encoding::HEXUPPER;
use serde_json::{Map, Value};

use crate::address::Address;

pub type Event = Map<String, Value>;

/// Why a message cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the topic is unknown")]
    UnknownTopic,
    #[error("it has the wrong number of frames for its topic")]
    FrameCount,
    #[error("it is cut short in {0}")]
    Truncated(&'static str),
    #[error("a frame has {0} bytes too many")]
    TrailingBytes(usize),
    #[error("its size field is not the length of its frame")]
    WrongSize,
    #[error("{0:#06x} is not a known block type")]
    BlockType(u64),
}

pub struct Fields<'a> {
    pub rest: &'a [u8],
    pub event: &'a mut Event,
}

impl<'a> Fields<'a> {
    /// Calls `read` on the frame, and fails if that leaves any bytes unread.
    pub fn read(
        frame: &'a [u8],
        event: &'a mut Event,
        read: impl FnOnce(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let mut fields = Self { rest: frame, event };
        read(&mut fields)?;
        if fields.rest.is_empty() {
            Ok(())
        } else {
            Err(DecodeError::TrailingBytes(fields.rest.len()))
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.event.insert(key.into(), value.into());
    }

    /// Consumes `size` bytes. Unlike `hex`, `number` and `address`, it stores nothing in the event.
    pub fn take(&mut self, name: &'static str, size: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..size).ok_or(DecodeError::Truncated(name))
    }

    /// Like `take`, but reads the bytes as a little-endian number.
    pub fn take_number(&mut self, name: &'static str, size: usize) -> Result<u64, DecodeError> {
        Ok(self.take(name, size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn hex(&mut self, key: &'static str, size: usize) -> Result<&'a [u8], DecodeError> {
        self.take(key, size).inspect(|bytes| self.set(key, HEXUPPER.encode(bytes)))
    }

    pub fn number(&mut self, key: &'static str, size: usize) -> Result<u64, DecodeError> {
        self.take_number(key, size).inspect(|&number| self.set(key, number))
    }

    /// Reads an address and stores it as `{prefix}address`. An alias also gets
    /// `{prefix}namespace_id`.
    pub fn address(&mut self, prefix: &str) -> Result<(), DecodeError> {
        let (&bytes, rest) =
            self.rest.split_first_chunk().ok_or(DecodeError::Truncated("an address"))?;
        self.rest = rest;
        set_address(self.event, prefix, Address(bytes));
        Ok(())
    }
}

pub fn set_address(event: &mut Event, prefix: &str, address: Address) {
    event.insert(format!("{prefix}address"), address.to_string().into());
    if let Some(id) = address.namespace_id() {
        event.insert(format!("{prefix}namespace_id"), format!("{id:016X}").into());
    }
}
