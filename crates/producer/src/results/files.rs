//! The files of `--stdout` and `--stderr`. Each has the name `PATH.part` until its job has succeeded.
//!
//! A file gets its name before its job is logged, so one under its own name is whole even if the
//! producer is killed. It is not synced to disk, as that would take longer than a short job does.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytes::Bytes;
use fanpipe_format::template::Values;
use fanpipe_protocol::{Jobs, Outcome, Stream, Verdict};
use rustix::fs::OFlags;

use super::paths::{NOWHERE, OutputPaths, distinct, part_of};

/// The files of one attempt. They are open only for each write, because any number of failed jobs may
/// be waiting for their next attempt.
pub struct JobFiles {
    /// For each stream, the path that its file will get.
    paths: [Option<PathBuf>; 2],
}

impl JobFiles {
    /// Creates the files of the first of `jobs`, or empties those of an earlier attempt.
    pub fn create(paths: &OutputPaths, jobs: &Jobs) -> anyhow::Result<Self> {
        let paths = paths.of(&Values::of(jobs, 0).next().context("there is no job")?)?;
        let files = Self { paths };
        for path in distinct(&files.paths) {
            create_part(path).with_context(|| cannot_write(path))?;
        }
        Ok(files)
    }

    /// If this stream has a file, moves the bytes there.
    pub fn take(&self, stream: Stream, bytes: &mut Bytes) -> anyhow::Result<()> {
        let Some(path) = self.paths[stream as usize].as_ref().filter(|_| !bytes.is_empty()) else {
            return Ok(());
        };
        let bytes = std::mem::take(bytes);
        if path == Path::new(NOWHERE) {
            return Ok(());
        }
        open_part(path, File::options().append(true))
            .and_then(|mut file| file.write_all(&bytes).and_then(|()| fanpipe_os::close(file)))
            .with_context(|| cannot_write(path))
    }

    /// Moves the rest of the output from `outcome` to the files, and names them if it is a success.
    /// `begun` are the files that the attempt's pieces have gone to.
    pub fn finish(
        mut begun: Option<Self>,
        paths: &OutputPaths,
        Outcome { jobs, verdict, detail }: &mut Outcome,
    ) -> anyhow::Result<()> {
        if jobs.defect.is_some() || !matches!(verdict, Verdict::Done | Verdict::Failed(_)) {
            return Ok(());
        }
        let mut rest = jobs.clone();
        while let Some(job) = rest.take_first(1) {
            let own = begun.take().map_or_else(|| Self::create(paths, &job), Ok)?;
            for (stream, bytes) in Stream::BOTH.into_iter().zip(detail.output_mut()) {
                own.take(stream, bytes)?;
            }
            for path in distinct(&own.paths).filter(|_| *verdict == Verdict::Done) {
                fs::rename(part_of(path), path)
                    .with_context(|| format!("cannot write {path:?}"))?;
            }
        }
        Ok(())
    }
}

fn create_part(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    open_part(path, File::options().write(true).create(true).truncate(true))
}

fn open_part(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.custom_flags(OFlags::NOFOLLOW.bits() as i32).open(part_of(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {:?}", part_of(path))
}
