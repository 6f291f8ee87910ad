//! The lines of JSON that a consumer exchanges with a persistent program.

use std::borrow::Cow;
use std::io;

use fanpipe_format::frames::Job;
use fanpipe_protocol::Message;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const VERSION: u64 = 1;

/// Asks a program for the requests that it has not started.
pub const RECALL: &[u8] = b"{\"recall\":true}\n";

/// What a program's first line says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Greeting {
    pub version: u64,
    /// Whether it understands [`RECALL`].
    pub gives_back: bool,
}

/// What a line from the program means.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// The program has loaded.
    Ready(Greeting),
    /// It cannot load on this machine, for this reason.
    Refusal(String),
    /// It will not start the request with this id.
    Returned(u64),
    /// It has an id, and so may be an answer. `is_explicit` says that it has an output or an error
    /// too, which a program's own JSON seldom has.
    Answer {
        id: u64,
        result: Result<Vec<u8>, String>,
        is_explicit: bool,
    },
    Other,
}

#[derive(Serialize)]
struct Request<'a> {
    id: u64,
    job: Job<'a>,
    /// Whether the next request belongs to the same batch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    more: bool,
}

#[derive(Deserialize)]
struct Fields<'a> {
    fanpipe: Option<u64>,
    #[serde(borrow)]
    gives_back: Option<&'a RawValue>,
    fanpipe_refuses: Option<String>,
    id: Option<u64>,
    #[serde(borrow)]
    returned: Option<&'a RawValue>,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    job: Option<&'a RawValue>,
}

pub fn write_request(out: &mut Vec<u8>, id: u64, job: Message<'_>, more: bool) -> io::Result<()> {
    let job = job.block().map_or(job, |block| Message::single(block.bytes));
    serde_json::to_writer(&mut *out, &Request { id, job: Job::of(job), more })?;
    out.push(b'\n');
    Ok(())
}

pub fn parse(line: &[u8]) -> Line {
    let text = String::from_utf8_lossy(line);
    let json = text.trim_start_matches('\u{feff}').trim_ascii();
    // Serde would also fill the fields from an array.
    let Some(Ok(fields)) = json.starts_with('{').then(|| serde_json::from_str(json)) else {
        return Line::Other;
    };
    let Fields { fanpipe, gives_back, fanpipe_refuses, id, returned, output, error, job } = fields;
    let is_set = |flag: Option<&RawValue>| flag.is_some_and(|flag| flag.get() == "true");
    let is_explicit = output.is_some() || error.is_some();
    match (id, fanpipe) {
        (Some(id), _) if is_set(returned) && !is_explicit => Line::Returned(id),
        // A request that the program has printed is not an answer to it.
        (Some(id), _) if is_explicit || job.is_none() => {
            let result = match (error, output) {
                _ if matches!(text, Cow::Owned(_)) => Err("its answer is not UTF-8".into()),
                (Some(error), _) => Err(text_of(error).unwrap_or_else(|_| error.get().into())),
                (None, Some(output)) => text_of(output).map(with_newline),
                (None, None) => Ok(Vec::new()),
            };
            Line::Answer { id, result, is_explicit }
        }
        (None, Some(version)) => Line::Ready(Greeting { version, gives_back: is_set(gives_back) }),
        (None, None) => fanpipe_refuses.map_or(Line::Other, Line::Refusal),
        _ => Line::Other,
    }
}

/// A string's text, or the JSON of any other value.
fn text_of(value: &RawValue) -> Result<String, String> {
    match value.get() {
        string if string.starts_with('"') => serde_json::from_str(string)
            .map_err(|error| format!("its output is not valid Unicode: {error}")),
        other => Ok(other.into()),
    }
}

fn with_newline(mut output: String) -> Vec<u8> {
    if !output.ends_with('\n') {
        output.push('\n');
    }
    output.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_with_an_id_can_be_an_answer() {
        let answer = |result: Result<&str, &str>, is_explicit| Line::Answer {
            id: 7,
            result: result.map(Into::into).map_err(Into::into),
            is_explicit,
        };
        let ready = |version, gives_back| Line::Ready(Greeting { version, gives_back });
        for (line, meaning) in [
            (&br#"{"fanpipe":1,"name":"x"}"#[..], ready(1, false)),
            (br#"{"fanpipe":1,"gives_back":true}"#, ready(1, true)),
            (br#"{"fanpipe_refuses":"no model"}"#, Line::Refusal("no model".into())),
            (br#"{"id":7,"returned":true}"#, Line::Returned(7)),
            (br#"{"id":7,"returned":3}"#, answer(Ok(""), false)),
            (b"\xef\xbb\xbf{\"fanpipe\": 2}\r", ready(2, false)),
            (br#"{"output":"a\nb","id":7,"more":[]}"#, answer(Ok("a\nb\n"), true)),
            (br#"{"id":7,"output":{"n":1},"error":null}"#, answer(Ok("{\"n\":1}\n"), true)),
            (br#"{"id":7,"job":"x","output":"y\n"}"#, answer(Ok("y\n"), true)),
            (br#"{"id":7,"output":"x","error":"no"}"#, answer(Err("no"), true)),
            (b"{\"id\":7,\"output\":\"\xff\"}", answer(Err("its answer is not UTF-8"), true)),
            (br#"{"id":7}"#, answer(Ok(""), false)),
            (br#"{"id":7,"job":"x"}"#, Line::Other),
            (br#"{"id":"7"}"#, Line::Other),
            (b"[1,7,null,null,null]", Line::Other),
            (b"loading", Line::Other),
        ] {
            assert_eq!(parse(line), meaning, "{}", line.escape_ascii());
        }
    }
}
