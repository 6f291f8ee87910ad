//! The format of a job log's rows.

use std::borrow::Cow;

use anyhow::{Context, bail, ensure};
use fanpipe_format::frames::Job;
use fanpipe_protocol::JobId;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<&'a RawValue>,
}

/// The row by which `--resume-anyway` makes all earlier successes those of its command.
#[derive(Serialize)]
pub struct Takeover<'a> {
    pub version: u32,
    pub command: &'a RawValue,
    pub resumed_anyway: bool,
}

/// What `--resume` needs of a row.
pub struct Past<'a> {
    /// It is `None` in a [`Takeover`].
    pub job: Option<PastJob<'a>>,
    pub command: Option<&'a RawValue>,
}

pub struct PastJob<'a> {
    pub frames: &'a [&'a [u8]],
    /// It is all zeros if the row has none.
    pub id: JobId,
    pub is_success: bool,
}

/// A row as it is parsed. It borrows from the line, as a log may have millions.
#[derive(Deserialize)]
struct PastRow<'a> {
    version: u32,
    #[serde(borrow)]
    job: Option<&'a RawValue>,
    #[serde(borrow)]
    outcome: Option<Text<'a>>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    #[serde(borrow)]
    command: Option<&'a RawValue>,
    #[serde(default)]
    resumed_anyway: bool,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads one line of a log, and gives it to `on_row` if it is a whole row.
pub fn read(
    line: &[u8],
    on_row: impl FnOnce(Past<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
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
    let command = row.command;
    if row.resumed_anyway && row.job.is_none() {
        return on_row(Past { job: None, command });
    }
    let (job, Text(outcome)) =
        row.job.zip(row.outcome).context("it lacks its job or its outcome")?;
    let is_success = SUCCESSES.iter().any(|word| outcome.eq_ignore_ascii_case(word));
    ensure!(is_success || outcome.eq_ignore_ascii_case("failed"), "{outcome:?} is not an outcome");
    let id = row.id.and_then(|Text(id)| parse_id(&id)).unwrap_or_default();
    let on_job =
        |frames: &[&[u8]]| on_row(Past { job: Some(PastJob { frames, id, is_success }), command });
    if let Ok(Text(text)) = serde_json::from_str(job.get()) {
        return on_job(&[text.as_bytes()]);
    }
    let job: Job = serde_json::from_str(job.get()).context("its job is not a message")?;
    on_job(&Vec::from_iter(job.into_frames()?.iter().map(Vec::as_slice)))
}

fn parse_id(id: &str) -> Option<JobId> {
    let (run, position) = id.split_once('-')?;
    Some(JobId { run: u64::from_str_radix(run, 16).ok()?, position: position.parse().ok()? })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_row_may_be_torn_anywhere() {
        let row = r#"{"version":1,"job":["é\n",{"hex":"ff"}],"duration":1.5e-6,"outcome":"done"}"#;
        let mut jobs = Vec::new();
        for length in 0..=row.len() {
            let read = super::read(&row.as_bytes()[..length], |row| {
                jobs.push(row.job.unwrap().frames.join(&b'|'));
                Ok(())
            });
            read.unwrap();
        }
        assert_eq!(jobs, [b"\xc3\xa9\n|\xff"]);
    }
}
