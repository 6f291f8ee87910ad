//! `--joblog` and `--resume`: a row of JSON for each finished job.

mod command;
mod file;
mod row;
mod successes;
mod writer;

pub use file::JobLog;
pub use successes::Successes;
pub(crate) use writer::JobLogWriter;
