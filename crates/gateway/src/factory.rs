//! Message factories, which turn what a web client publishes into a ZeroMQ message, and a ZeroMQ
//! message into an event for web subscribers.

use anyhow::{bail, ensure};
use bytes::Bytes;
use fanpipe_format::frames;
use fanpipe_protocol::Message;
use serde_json::{Map, Value, json};

use crate::json::JsonText;
use crate::serializer::Serializer;

const BYTES: &str = "application/octet-stream";

pub type Frames = Vec<Bytes>;

/// The query parameters that a web client publishes along with a body.
#[derive(Clone, Default)]
pub struct Properties {
    pub topic: String,
    pub others: Map<String, Value>,
}

pub enum Body {
    Value(JsonText),
    Bytes(Bytes),
}

pub trait MessageFactory: Sync {
    fn name(&self) -> &'static str;

    /// The topics that a subscriber can choose from, if they are a fixed set.
    fn topics(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn create(
        &self,
        properties: &Properties,
        body: Body,
        serializer: &dyn Serializer,
    ) -> anyhow::Result<Frames>;

    /// Converts a message into the line of JSON that web subscribers get. It accepts any message.
    fn parse(&self, message: Message<'_>, serializer: &dyn Serializer) -> String;

    /// The prefix that a message's first frame must have to match a subscriber's `topic`.
    fn prefix(&self, topic: &str) -> Result<Vec<u8>, String> {
        Ok(topic.into())
    }
}

/// The default factory. A message has four frames: the topic, the other properties as JSON, the
/// content type and the body.
pub struct Enveloped;

impl MessageFactory for Enveloped {
    fn name(&self) -> &'static str {
        "default"
    }

    fn create(
        &self,
        properties: &Properties,
        body: Body,
        serializer: &dyn Serializer,
    ) -> anyhow::Result<Frames> {
        let (content_type, body) = body.serialize(serializer)?;
        let others = serde_json::to_vec(&properties.others)?;
        Ok(vec![properties.topic.clone().into(), others.into(), content_type.into(), body])
    }

    fn parse(&self, message: Message<'_>, serializer: &dyn Serializer) -> String {
        let [topic, others, content_type, body] = Vec::from_iter(message.frames())[..] else {
            return as_bytes(message);
        };
        let others = JsonText::parse(others).ok().filter(JsonText::is_object);
        let (Ok(topic), Some(others)) = (str::from_utf8(topic), others) else {
            return as_bytes(message);
        };
        let (key, body) = if content_type == BYTES.as_bytes() {
            ("frames", json!(frames::to_json(Message::single(body))).into())
        } else if content_type == serializer.content_type().as_bytes() {
            match serializer.from_bytes(body) {
                Ok(value) => ("value", value),
                Err(error) => {
                    let frames = frames::to_json(message);
                    return json!({"error": error.to_string(), "frames": frames}).to_string();
                }
            }
        } else {
            return as_bytes(message);
        };
        let (topic, others, body) = (json!(topic), others.as_str(), body.as_str());
        format!(r#"{{"topic":{topic},"properties":{others},"{key}":{body}}}"#)
    }
}

/// Sends the body alone, as a single frame.
pub struct Raw;

impl MessageFactory for Raw {
    fn name(&self) -> &'static str {
        "raw"
    }

    fn create(
        &self,
        properties: &Properties,
        body: Body,
        serializer: &dyn Serializer,
    ) -> anyhow::Result<Frames> {
        ensure!(
            properties.topic.is_empty() && properties.others.is_empty(),
            "a raw message is only its body; leave out the topic and other properties"
        );
        Ok(vec![body.serialize(serializer)?.1])
    }

    fn parse(&self, message: Message<'_>, _serializer: &dyn Serializer) -> String {
        as_bytes(message)
    }
}

/// Decodes the events of a Symbol node. It cannot publish.
pub struct Symbol;

impl MessageFactory for Symbol {
    fn name(&self) -> &'static str {
        "symbol"
    }

    fn topics(&self) -> Vec<&'static str> {
        fanpipe_symbol::topic_names().collect()
    }

    fn create(&self, _: &Properties, _: Body, _: &dyn Serializer) -> anyhow::Result<Frames> {
        bail!("only a Symbol node publishes these events")
    }

    fn parse(&self, message: Message<'_>, _serializer: &dyn Serializer) -> String {
        json!({"value": fanpipe_symbol::decode(&Vec::from_iter(message.frames()))}).to_string()
    }

    fn prefix(&self, topic: &str) -> Result<Vec<u8>, String> {
        if topic.is_empty() { Ok(Vec::new()) } else { fanpipe_symbol::subscription(topic) }
    }
}

impl Body {
    /// Parses a JSON body, which may start with a byte-order mark.
    pub fn from_json(bytes: &[u8]) -> serde_json::Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        JsonText::parse(bytes).map(Self::Value)
    }

    /// Returns the content type and the bytes of the body.
    fn serialize(self, serializer: &dyn Serializer) -> anyhow::Result<(&'static str, Bytes)> {
        Ok(match self {
            Self::Value(value) => (serializer.content_type(), serializer.to_bytes(&value)?.into()),
            Self::Bytes(bytes) => (BYTES, bytes),
        })
    }
}

fn as_bytes(message: Message<'_>) -> String {
    json!({"frames": frames::to_json(message)}).to_string()
}
