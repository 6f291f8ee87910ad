//! Serializers, which convert between JSON values and the bytes of a message body.

use crate::amf3;
use crate::json::JsonText;

pub trait Serializer: Sync {
    fn content_type(&self) -> &'static str;
    fn to_bytes(&self, value: &JsonText) -> anyhow::Result<Vec<u8>>;
    #[expect(clippy::wrong_self_convention, reason = "it is the value that comes from bytes")]
    fn from_bytes(&self, bytes: &[u8]) -> anyhow::Result<JsonText>;
}

pub struct Amf3;

impl Serializer for Amf3 {
    fn content_type(&self) -> &'static str {
        "application/x-amf"
    }

    fn to_bytes(&self, value: &JsonText) -> anyhow::Result<Vec<u8>> {
        value.numbers().try_for_each(amf3::check_number)?;
        Ok(amf3::encode(&serde_json::from_str(value.as_str())?)?)
    }

    fn from_bytes(&self, bytes: &[u8]) -> anyhow::Result<JsonText> {
        Ok(amf3::decode(bytes)?.into())
    }
}

pub struct Json;

impl Serializer for Json {
    fn content_type(&self) -> &'static str {
        "application/json"
    }

    fn to_bytes(&self, value: &JsonText) -> anyhow::Result<Vec<u8>> {
        Ok(value.as_str().into())
    }

    fn from_bytes(&self, bytes: &[u8]) -> anyhow::Result<JsonText> {
        Ok(JsonText::parse(bytes)?)
    }
}
