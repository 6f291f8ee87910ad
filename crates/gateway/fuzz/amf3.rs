//! Any bytes decode to a value or an error, and what has been decoded is safe to encode.

#![no_main]

use fanpipe_gateway::amf3::{decode, encode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(encoded) = decode(bytes).and_then(|value| encode(&value)) {
        assert!(decode(&encoded).is_ok());
    }
});
