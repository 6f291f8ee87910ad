//! Accounts' addresses, and aliases, which stand for them.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_NOPAD;
use ripemd::Ripemd160;
use sha3::{Digest, Sha3_256};

/// Set in an alias's first byte, which is otherwise the network's.
const ALIAS: u8 = 1;

/// The network and the hash of a key come before the checksum.
const BODY: usize = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub [u8; 24]);

impl Address {
    pub fn of_key(network: u8, public_key: &[u8]) -> Self {
        let mut bytes = [network; 24];
        bytes[1..BODY].copy_from_slice(&Ripemd160::digest(Sha3_256::digest(public_key)));
        Self(bytes).with_checksum()
    }

    pub fn network(self) -> u8 {
        self.0[0] & !ALIAS
    }

    /// `Some` for an alias.
    pub fn namespace_id(self) -> Option<u64> {
        let [first, id @ ..] = *self.0.first_chunk::<9>()?;
        (first & ALIAS != 0).then_some(u64::from_le_bytes(id))
    }

    fn with_checksum(mut self) -> Self {
        let hash = Sha3_256::digest(&self.0[..BODY]);
        self.0[BODY..].copy_from_slice(&hash[..3]);
        self
    }

    /// An alias has zeros in place of a checksum.
    fn is_sound(self) -> bool {
        match self.namespace_id() {
            Some(_) => self.0[9..].iter().all(|&byte| byte == 0),
            None => self == self.with_checksum(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE32_NOPAD.encode(&self.0))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().replace('-', "").to_ascii_uppercase();
        if text.len() != 39 {
            return Err("an address has 39 characters, not counting dashes");
        }
        let bytes =
            BASE32_NOPAD.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
        let address = bytes.map(Self).filter(|address| address.is_sound());
        address.ok_or("the address has a bad checksum; look for a mistyped character")
    }
}
