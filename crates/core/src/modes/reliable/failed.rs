//! `--failed`: a file of the jobs that failed, fit to be sent again.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use fanpipe_message::{Batch, BatchBuilder};

use super::Ownership;
use crate::format::Encoder;

pub struct FailedFile {
    path: PathBuf,
    file: File,
    encoder: Encoder,
    has_topic: bool,
}

impl FailedFile {
    pub fn create(path: &Path, ownership: &Ownership) -> anyhow::Result<Self> {
        Ok(Self {
            path: path.into(),
            file: File::create(path).with_context(|| cannot_write(path))?,
            encoder: Encoder::new(ownership.format, false),
            has_topic: ownership.has_topic,
        })
    }

    pub fn add(&mut self, jobs: &Batch) -> anyhow::Result<()> {
        let mut as_read = BatchBuilder::default();
        jobs.iter().for_each(|job| as_read.push(job.frames().skip(self.has_topic.into())));
        // One write, so that a kill leaves no job cut in half.
        let mut bytes = Vec::new();
        self.encoder.write_batch(&mut bytes, &as_read.finish())?;
        self.file.write_all(&bytes).with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write --failed {}", path.display())
}
