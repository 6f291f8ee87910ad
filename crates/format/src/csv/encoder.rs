//! Writes jobs back as the rows that they were read from.

use std::borrow::Cow;

use anyhow::Context;
use fanpipe_protocol::Batch;
use serde_json::{Map, Value};

use super::separator::SEPARATORS;
use super::settings::Csv;

/// Writes one comma-separated table. All jobs must have the same columns.
pub struct CsvEncoder {
    csv: Csv,
    is_header_written: bool,
}

impl CsvEncoder {
    pub fn new(csv: Csv) -> Self {
        Self { csv, is_header_written: false }
    }

    pub fn write_batch(&mut self, out: &mut Vec<u8>, jobs: &Batch) -> anyhow::Result<()> {
        for job in jobs.iter() {
            if !self.csv.has_header {
                write_row(out, job.frames().map(String::from_utf8_lossy));
                continue;
            }
            let row: Map<String, Value> = serde_json::from_slice(&job.joined())
                .with_context(|| format!("the job {job} is not a row"))?;
            if !std::mem::replace(&mut self.is_header_written, true) {
                write_row(out, row.keys().map(Cow::from));
            }
            write_row(out, row.values().map(|value| value.as_str().unwrap_or_default().into()));
        }
        Ok(())
    }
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
        if field.bytes().any(is_special) || field.starts_with('\u{feff}') || starts_like_sep_line {
            out.extend(format!("\"{}\"", field.replace('"', "\"\"")).bytes());
        } else {
            out.extend(field.bytes());
        }
    }
    out.push(b'\n');
}
