//! Account addresses, and aliases, which are namespace ids that stand for an address.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_NOPAD;
use ripemd::Ripemd160;
use sha3::{Digest, Sha3_256};

/// The first byte of an address names the network. In an alias, this bit of it is set too.
const ALIAS_BIT: u8 = 1;

/// The checksum follows the network byte and the 20-byte hash of the public key.
const CHECKSUM_OFFSET: usize = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub [u8; 24]);

impl Address {
    pub fn from_public_key(network: u8, public_key: &[u8]) -> Self {
        let mut bytes = [network; 24];
        bytes[1..CHECKSUM_OFFSET].copy_from_slice(&Ripemd160::digest(Sha3_256::digest(public_key)));
        Self(bytes).with_checksum()
    }

    pub fn network(self) -> u8 {
        self.0[0] & !ALIAS_BIT
    }

    /// The namespace id if this is an alias, and `None` otherwise.
    pub fn namespace_id(self) -> Option<u64> {
        let [first, id @ ..] = *self.0.first_chunk::<9>()?;
        (first & ALIAS_BIT != 0).then_some(u64::from_le_bytes(id))
    }

    fn with_checksum(mut self) -> Self {
        let hash = Sha3_256::digest(&self.0[..CHECKSUM_OFFSET]);
        self.0[CHECKSUM_OFFSET..].copy_from_slice(&hash[..3]);
        self
    }

    /// An alias has zeros in place of a checksum.
    fn is_valid(self) -> bool {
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
        let address = bytes.map(Self).filter(|address| address.is_valid());
        address.ok_or("the address has a bad checksum; look for a mistyped character")
    }
}
