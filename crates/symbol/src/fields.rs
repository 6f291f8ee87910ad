//! Walks through a frame, and enters its fields in an event.

use data_encoding::HEXUPPER;
use serde_json::{Map, Value};

use crate::address::Address;

pub type Event = Map<String, Value>;

/// Why a message cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the topic is unknown")]
    UnknownTopic,
    #[error("it has the wrong number of frames for its topic")]
    FrameCount,
    #[error("it is cut short in {0}")]
    Truncated(&'static str),
    #[error("a frame has {0} bytes too many")]
    Surplus(usize),
    #[error("its size field is not the length of its frame")]
    WrongSize,
    #[error("{0:#06x} is no type of block")]
    BlockType(u64),
}

pub struct Fields<'a> {
    pub rest: &'a [u8],
    pub event: &'a mut Event,
}

impl<'a> Fields<'a> {
    /// `read` must use up the whole frame.
    pub fn read(
        frame: &'a [u8],
        event: &'a mut Event,
        read: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut fields = Self { rest: frame, event };
        read(&mut fields)?;
        if fields.rest.is_empty() { Ok(()) } else { Err(Fault::Surplus(fields.rest.len())) }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.event.insert(key.into(), value.into());
    }

    /// Enters nothing, unlike `hex`, `number` and `address`.
    pub fn take(&mut self, name: &'static str, size: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..size).ok_or(Fault::Truncated(name))
    }

    /// The same, for a little-endian number.
    pub fn take_number(&mut self, name: &'static str, size: usize) -> Result<u64, Fault> {
        Ok(self.take(name, size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn hex(&mut self, key: &'static str, size: usize) -> Result<&'a [u8], Fault> {
        self.take(key, size).inspect(|bytes| self.set(key, HEXUPPER.encode(bytes)))
    }

    pub fn number(&mut self, key: &'static str, size: usize) -> Result<u64, Fault> {
        self.take_number(key, size).inspect(|&number| self.set(key, number))
    }

    /// Its keys are `address` and, for an alias, `namespace_id`, each after `prefix`.
    pub fn address(&mut self, prefix: &str) -> Result<(), Fault> {
        let (&bytes, rest) = self.rest.split_first_chunk().ok_or(Fault::Truncated("an address"))?;
        self.rest = rest;
        enter_address(self.event, prefix, Address(bytes));
        Ok(())
    }
}

pub fn enter_address(event: &mut Event, prefix: &str, address: Address) {
    event.insert(format!("{prefix}address"), address.to_string().into());
    if let Some(id) = address.namespace_id() {
        event.insert(format!("{prefix}namespace_id"), format!("{id:016X}").into());
    }
}
