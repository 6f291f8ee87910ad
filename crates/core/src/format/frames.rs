//! The JSON form of a message: a string for each UTF-8 frame, else `{"hex":"…"}`.

use std::borrow::Cow;

use anyhow::{Context, anyhow, ensure};
use fanpipe_message::Message;
use serde::{Deserialize, Serialize};

const EXAMPLE: &str = r#"a message looks like ["text",{"hex":"00ff"}]"#;

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a frame is neither a string nor hex")]
enum Frame<'a> {
    Text(Cow<'a, str>),
    Binary { hex: String },
}

/// The frames of a message, ready to be serialised.
pub fn to_json(message: Message<'_>) -> impl Serialize {
    let frame = |bytes| match str::from_utf8(bytes) {
        Ok(text) => Frame::Text(text.into()),
        Err(_) => Frame::Binary { hex: hex::encode(bytes) },
    };
    message.frames().map(frame).collect::<Vec<_>>()
}

pub fn from_json(line: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    let frames: Vec<Frame> = serde_json::from_slice(line).map_err(|error| {
        // The parser sees one line, so its own line number would mislead.
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("{cause}; {EXAMPLE}")
    })?;
    ensure!(!frames.is_empty(), "the array has no frame; {EXAMPLE}");
    frames
        .into_iter()
        .map(|frame| match frame {
            Frame::Text(text) => Ok(text.into_owned().into_bytes()),
            Frame::Binary { hex } => hex::decode(hex).context("bad hex"),
        })
        .collect()
}
