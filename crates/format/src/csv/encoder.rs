//! Writes jobs back as the rows that they were read from.

use std::borrow::Cow;
use std::io::{self, Write};

use fanpipe_protocol::Message;
use serde_json::{Map, Value};

use super::separator::SEPARATORS;

/// Writes a job as a row of a comma-separated table, after the header if it is the first. All jobs
/// of a table must have the same columns.
pub fn write_job(
    out: &mut impl Write,
    job: Message<'_>,
    has_header: bool,
    is_first: bool,
) -> io::Result<()> {
    let mut text = Vec::new();
    if has_header {
        let row: Map<String, Value> = serde_json::from_slice(&job.joined())
            .map_err(|error| io::Error::other(format!("the job {job} is not a row: {error}")))?;
        if is_first {
            write_row(&mut text, row.keys().map(Cow::from));
        }
        write_row(&mut text, row.values().map(|value| value.as_str().unwrap_or_default().into()));
    } else {
        write_row(&mut text, job.frames().map(String::from_utf8_lossy));
    }
    out.write_all(&text)
}

fn write_row<'a>(out: &mut Vec<u8>, fields: impl Iterator<Item = Cow<'a, str>>) {
    for (index, field) in fields.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        // Every possible separator is quoted, so that a reader can only settle on the comma.
        let is_special = |byte| SEPARATORS.contains(&byte) || b"\"\r\n".contains(&byte);
        let starts_like_sep_line =
            field.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("sep="));
        let has_outer_spaces = field.starts_with(' ') || field.ends_with(' ');
        if field.bytes().any(is_special)
            || has_outer_spaces
            || field.starts_with('\u{feff}')
            || starts_like_sep_line
        {
            out.extend(format!("\"{}\"", field.replace('"', "\"\"")).bytes());
        } else {
            out.extend(field.bytes());
        }
    }
    out.push(b'\n');
}
