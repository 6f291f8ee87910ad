//! Serializers, which convert between JSON values and the bytes of a message body.

use serde_json::Value;

use crate::amf3;

pub trait Serializer: Sync {
    fn content_type(&self) -> &'static str;
    fn to_bytes(&self, value: &Value) -> anyhow::Result<Vec<u8>>;
    #[expect(clippy::wrong_self_convention, reason = "it is the value that comes from bytes")]
    fn from_bytes(&self, bytes: &[u8]) -> anyhow::Result<Value>;
}

pub struct Amf3;

impl Serializer for Amf3 {
    fn content_type(&self) -> &'static str {
        "application/x-amf"
    }

    fn to_bytes(&self, value: &Value) -> anyhow::Result<Vec<u8>> {
        Ok(amf3::encode(value)?)
    }

    fn from_bytes(&self, bytes: &[u8]) -> anyhow::Result<Value> {
        Ok(amf3::decode(bytes)?)
    }
}

pub struct Json;

impl Serializer for Json {
    fn content_type(&self) -> &'static str {
        "application/json"
    }

    fn to_bytes(&self, value: &Value) -> anyhow::Result<Vec<u8>> {
        Ok(serde_json::to_vec(value)?)
    }

    fn from_bytes(&self, bytes: &[u8]) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(bytes)?)
    }
}
