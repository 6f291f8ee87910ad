//! The format of a job log's rows.

use std::borrow::Cow;

use anyhow::{Context, bail, ensure};
use fanpipe_format::frames::Job;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const VERSION: u32 = 1;

/// Every row starts with these bytes. A row that was cut short starts with a prefix of them.
const ROW_START: &[u8] = br#"{"version":"#;

const SUCCESSES: [&str; 3] = ["done", "sent", "stored"];

#[derive(Serialize)]
pub struct Row<'a> {
    pub version: u32,
    pub job: Job<'a>,
    pub id: String,
    pub worker: &'a str,
    pub attempt: u32,
    pub start: &'a str,
    pub duration: f64,
    pub outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
}

/// What `--resume` needs of a row. It borrows from the line, as a log may have millions.
#[derive(Deserialize)]
struct PastRow<'a> {
    version: u32,
    #[serde(borrow)]
    job: Option<&'a RawValue>,
    #[serde(borrow)]
    outcome: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads one line of a log. If it shows a success, `on_success` gets that job's frames.
pub fn read(line: &[u8], on_success: impl FnOnce(&[&[u8]])) -> anyhow::Result<()> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let row: PastRow = match serde_json::from_slice(line) {
        Ok(row) => row,
        Err(error) if error.is_data() && line.starts_with(b"{") => bail!("{error}"),
        // An empty line is ignored, and so is a row that was cut short by a kill.
        Err(_) if line.iter().zip(ROW_START).all(|(a, b)| a == b) => {
            return Ok(());
        }
        Err(_) => bail!("it is not a row of a job log, which is JSON lines in UTF-8"),
    };
    ensure!(row.version <= VERSION, "it has format version {}; upgrade fanpipe", row.version);
    let (job, Text(outcome)) =
        row.job.zip(row.outcome).context("it lacks its job or its outcome")?;
    if !SUCCESSES.iter().any(|word| outcome.eq_ignore_ascii_case(word)) {
        ensure!(outcome.eq_ignore_ascii_case("failed"), "{outcome:?} is not an outcome");
    } else if let Ok(Text(text)) = serde_json::from_str(job.get()) {
        on_success(&[text.as_bytes()]);
    } else {
        let job: Job = serde_json::from_str(job.get()).context("its job is not a message")?;
        on_success(&Vec::from_iter(job.into_frames()?.iter().map(Vec::as_slice)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_row_may_be_torn_anywhere() {
        let row = r#"{"version":1,"job":["é\n",{"hex":"ff"}],"duration":1.5e-6,"outcome":"done"}"#;
        let mut jobs = Vec::new();
        for length in 0..=row.len() {
            super::read(&row.as_bytes()[..length], |frames| jobs.push(frames.join(&b'|'))).unwrap();
        }
        assert_eq!(jobs, [b"\xc3\xa9\n|\xff"]);
    }
}
