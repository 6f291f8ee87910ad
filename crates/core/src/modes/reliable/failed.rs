//! `--failed`: writes the jobs that failed to a file, in a form that can be sent again.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use fanpipe_message::{Batch, BatchBuilder};

use super::ownership::Ownership;
use crate::format::encoder::Encoder;

pub struct FailedFile {
    path: PathBuf,
    file: File,
    encoder: Encoder,
    has_topic: bool,
    /// Whether the file still holds an earlier run's jobs. They stay until a job fails or this run
    /// ends well.
    is_stale: bool,
}

impl FailedFile {
    pub fn create(path: &Path, ownership: &Ownership) -> anyhow::Result<Self> {
        Ok(Self {
            path: path.into(),
            file: File::options()
                .append(true)
                .create(true)
                .open(path)
                .with_context(|| cannot_write(path))?,
            encoder: Encoder::new(ownership.format, false),
            has_topic: ownership.has_topic,
            is_stale: true,
        })
    }

    pub fn forget_earlier_run(&mut self) -> anyhow::Result<()> {
        if std::mem::take(&mut self.is_stale) && self.file.metadata()?.is_file() {
            self.file.set_len(0).with_context(|| cannot_write(&self.path))?;
        }
        Ok(())
    }

    pub fn add(&mut self, jobs: &Batch) -> anyhow::Result<()> {
        self.forget_earlier_run()?;
        let mut as_read = BatchBuilder::default();
        jobs.iter().for_each(|job| as_read.push(job.frames().skip(self.has_topic.into())));
        // A single write means that killing the tool leaves no job cut in half.
        let mut bytes = Vec::new();
        self.encoder.write_batch(&mut bytes, &as_read.finish())?;
        self.file.write_all(&bytes).with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write --failed {}", path.display())
}
