//! A job's columns: the values of a JSON object, or else its frames or its tab-separated parts.
//!
//! A number is a position. It is taken as a key, as in `{2024}`, only if the object has fewer
//! columns. Standard sockets carry only a job's frames, so behind them a CSV row of a single field
//! is split at tabs like any other line, unless the table has a header.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, anyhow, bail};
use fanpipe_protocol::Message;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A reason lists at most this many of a job's columns.
const MOST_LISTED: usize = 30;

pub enum Columns<'a> {
    /// The members as they were written, so that no number is rounded and no repeated key is lost.
    Object(Vec<(String, &'a RawValue)>),
    /// An object that holds this number, which Python writes and JSON does not have.
    NotFinite(&'static str),
    Frames(Message<'a>),
    /// They are split again for each look-up, which takes no memory however many there are.
    Parts(&'a [u8]),
}

impl<'a> Columns<'a> {
    /// With `has_fields`, the job is a table's row, whose only field is not split any further.
    pub fn of(message: Message<'a>, has_fields: bool) -> Self {
        let Some(frame) = only_frame(message).filter(|_| !has_fields) else {
            return Self::Frames(message);
        };
        // A byte-order mark is left at the start of a line when files are joined with `cat`.
        let json = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(frame);
        match members(json) {
            Ok(members) => Self::Object(members),
            Err(error) => not_finite(json, &error).map_or(Self::Parts(frame), Self::NotFinite),
        }
    }

    /// The value of the column with this number or key, or `None` if there is no such column.
    pub fn get(&self, name: &str) -> anyhow::Result<Option<Cow<'a, [u8]>>> {
        let index = position(name).map(|position| position - 1);
        let members = match self {
            Self::Object(members) => members,
            Self::NotFinite(number) => {
                bail!("it holds {number}, which is not JSON; write null or a string in its place")
            }
            Self::Frames(message) => {
                return Ok(index.and_then(|index| message.frames().nth(index)).map(Cow::Borrowed));
            }
            Self::Parts(frame) => {
                return Ok(index.and_then(|index| parts(frame).nth(index)).map(Cow::Borrowed));
            }
        };
        let value = match index.and_then(|index| members.get(index)) {
            Some(&(_, value)) => Some(value),
            None => by_key(members, name)?,
        };
        let text = value.map(text).transpose();
        text.with_context(|| format!("its column {{{name}}} is not valid text"))
    }

    /// The error for a column that the job lacks.
    pub fn lacks(&self, name: &str) -> anyhow::Error {
        let numbered = |count, error: Option<serde_json::Error>| {
            let range = match count {
                1 => "only {1}".into(),
                count => format!("{{1}} to {{{count}}}"),
            };
            match error {
                Some(error) => format!("it has {range}, as it is not valid JSON: {error}"),
                None if position(name).is_none() => {
                    format!("it has {range}; only a JSON object has named columns")
                }
                None => format!("it has {range}"),
            }
        };
        let present = match *self {
            Self::Object(ref members) if !members.is_empty() => {
                format!("it has {}", list(members.iter()))
            }
            Self::Object(_) | Self::NotFinite(_) => "it has none".into(),
            Self::Frames(message) => numbered(message.frames().count(), None),
            Self::Parts(frame) => numbered(
                parts(frame).count(),
                members(frame).err().filter(|_| frame.starts_with(b"{")),
            ),
        };
        anyhow!("it has no column {{{name}}}; {present}")
    }
}

/// The position that a column's name stands for, if the name is a plain number from 1.
pub fn position(name: &str) -> Option<usize> {
    name.parse().ok().filter(|_| !name.starts_with(['0', '+']))
}

fn only_frame(message: Message<'_>) -> Option<&[u8]> {
    let mut frames = message.frames();
    frames.next().filter(|_| frames.next().is_none())
}

fn parts(frame: &[u8]) -> impl Iterator<Item = &[u8]> {
    frame.split(|&byte| byte == b'\t')
}

/// The number at which the parser gave up on an object, if that is the cause.
fn not_finite(json: &[u8], error: &serde_json::Error) -> Option<&'static str> {
    let line = json.split(|&byte| byte == b'\n').nth(error.line().checked_sub(1)?)?;
    let rest = line.get(error.column().checked_sub(1)?..)?;
    let is_object = json.trim_ascii_start().starts_with(b"{\"");
    ["NaN", "Infinity"].into_iter().find(|number| is_object && rest.starts_with(number.as_bytes()))
}

fn by_key<'a>(
    members: &[(String, &'a RawValue)],
    name: &str,
) -> anyhow::Result<Option<&'a RawValue>> {
    let mut found: Vec<_> = members.iter().filter(|(key, _)| key == name).collect();
    if found.is_empty() {
        let folded = name.trim().to_lowercase();
        found.extend(members.iter().filter(|(key, _)| key.trim().to_lowercase() == folded));
    }
    if found.len() > 1 {
        bail!("{{{name}}} matches several of its columns: {}", list(found.into_iter()));
    }
    Ok(found.first().map(|&&(_, value)| value))
}

/// A string's text, or any other value as it was written.
fn text(value: &RawValue) -> serde_json::Result<Cow<'_, [u8]>> {
    Ok(match value.get() {
        json if json.starts_with('"') => serde_json::from_str::<String>(json)?.into_bytes().into(),
        json => json.as_bytes().into(),
    })
}

fn list<'a>(members: impl ExactSizeIterator<Item = &'a (String, &'a RawValue)>) -> String {
    let more = members.len().saturating_sub(MOST_LISTED);
    let keys = members.take(MOST_LISTED).map(|(key, _)| Message::single(key.as_bytes()));
    let keys = keys.map(|key| key.to_string()).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{keys} and {more} more") } else { keys }
}

fn members(json: &[u8]) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    let mut parser = serde_json::Deserializer::from_slice(json);
    let members = parser.deserialize_map(Members)?;
    parser.end().map(|()| members)
}
