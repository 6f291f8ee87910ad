//! The JSON form of a message: a string for each UTF-8 frame, else `{"hex":"…"}`.

use std::borrow::Cow;
use std::fmt;

use anyhow::{anyhow, ensure};
use fanpipe_protocol::Message;
use serde::de::{Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

const EXAMPLE: &str = r#"a message looks like ["text",{"hex":"00ff"}]"#;

/// One frame of a message, as it is written in JSON.
#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a frame is neither a string nor hex")]
pub enum Frame<'a> {
    Text(Cow<'a, str>),
    Binary { hex: String },
}

impl<'a> Frame<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.into()),
            Err(_) => Self::Binary { hex: hex::encode(bytes) },
        }
    }

    /// The frame's contents. Fails if the hex is malformed.
    pub fn into_bytes(self) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.into_owned().into_bytes()),
            Self::Binary { hex } => hex::decode(hex).map_err(|error| anyhow!("bad hex: {error}")),
        }
    }
}

/// A job of one frame is written without array brackets, so that `jq -r .job` prints it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Job<'a> {
    Many(Vec<Frame<'a>>),
    One(Frame<'a>),
}

impl<'a> Job<'a> {
    pub fn of(message: Message<'a>) -> Self {
        let mut frames = to_json(message);
        if frames.len() == 1 { Self::One(frames.remove(0)) } else { Self::Many(frames) }
    }

    pub fn into_frames(self) -> anyhow::Result<Vec<Vec<u8>>> {
        match self {
            Self::One(frame) => Ok(vec![frame.into_bytes()?]),
            Self::Many(frames) => frames.into_iter().map(Frame::into_bytes).collect(),
        }
    }
}

/// The frames of a message, ready to be serialised.
pub fn to_json(message: Message<'_>) -> Vec<Frame<'_>> {
    message.frames().map(Frame::of).collect()
}

/// Parses one line into frames. It stops collecting them once they exceed `max_size`, so the caller
/// must check the size of the result.
pub fn from_json(line: &[u8], max_size: u64) -> anyhow::Result<Vec<Vec<u8>>> {
    let mut parser = serde_json::Deserializer::from_slice(line);
    let frames = parser.deserialize_seq(FramesUpTo(max_size));
    let frames = frames.and_then(|frames| parser.end().map(|()| frames)).map_err(|error| {
        // The parser sees one line, so its own line number would mislead.
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("{cause}; {EXAMPLE}")
    })?;
    ensure!(!frames.is_empty(), "the array has no frame; {EXAMPLE}");
    Ok(frames)
}

struct FramesUpTo(u64);

impl<'de> Visitor<'de> for FramesUpTo {
    type Value = Vec<Vec<u8>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of frames")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let (mut frames, mut size) = (Vec::new(), 0);
        while size <= self.0
            && let Some(frame) = array.next_element()?
        {
            let frame = Frame::into_bytes(frame).map_err(A::Error::custom)?;
            size += if frames.is_empty() {
                frame.len() as u64
            } else {
                Message::size_of(&[&[][..], &frame])
            };
            frames.push(frame);
        }
        while array.next_element::<IgnoredAny>()?.is_some() {}
        Ok(frames)
    }
}
