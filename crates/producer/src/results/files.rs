//! The files of `--stdout` and `--stderr`. Each has the name `PATH.part` until its job has succeeded.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytes::Bytes;
use fanpipe_format::template::Values;
use fanpipe_protocol::{Jobs, Outcome, Stream, Verdict};
use rustix::fs::OFlags;

use super::paths::{OutputPaths, part_of};

/// The open files of one attempt.
pub struct JobFiles {
    /// For each stream, the path that its file will get.
    paths: [Option<PathBuf>; 2],
    files: Vec<(PathBuf, File)>,
}

impl JobFiles {
    /// Creates the files of the first of `jobs`, or empties those of an earlier attempt.
    pub fn create(paths: &OutputPaths, jobs: &Jobs) -> anyhow::Result<Self> {
        let paths = paths.of(&Values::of(jobs, 0).next().context("there is no job")?)?;
        let mut distinct = Vec::from_iter(paths.iter().flatten().cloned());
        distinct.dedup();
        let open = |path: PathBuf| {
            let file = create_part(&path).with_context(|| cannot_write(&path))?;
            Ok((path, file))
        };
        Ok(Self { paths, files: distinct.into_iter().map(open).collect::<anyhow::Result<_>>()? })
    }

    /// If this stream has a file, moves the bytes there.
    pub fn take(&mut self, stream: Stream, bytes: &mut Bytes) -> anyhow::Result<()> {
        let own = self.paths[stream as usize].as_ref();
        let Some((path, file)) = self.files.iter_mut().find(|(path, _)| Some(path) == own) else {
            return Ok(());
        };
        file.write_all(&std::mem::take(bytes)).with_context(|| cannot_write(path))
    }

    /// Moves the rest of the output from `outcome` to the files, and names them if it is a success.
    /// `open` are the files that the attempt's pieces have gone to.
    pub fn finish(
        mut open: Option<Self>,
        paths: &OutputPaths,
        Outcome { jobs, verdict, detail }: &mut Outcome,
    ) -> anyhow::Result<()> {
        if jobs.defect.is_some() || !matches!(verdict, Verdict::Done | Verdict::Failed(_)) {
            return Ok(());
        }
        let mut rest = jobs.clone();
        while let Some(job) = rest.take_first(1) {
            let mut own = open.take().map_or_else(|| Self::create(paths, &job), Ok)?;
            for (stream, bytes) in Stream::BOTH.into_iter().zip(detail.output_mut()) {
                own.take(stream, bytes)?;
            }
            for (path, _) in own.files.iter().filter(|_| *verdict == Verdict::Done) {
                fs::rename(part_of(path), path)
                    .with_context(|| format!("cannot write {path:?}"))?;
            }
        }
        Ok(())
    }
}

fn create_part(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = File::options();
    options.write(true).create(true).truncate(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
    options.open(part_of(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {:?}", part_of(path))
}
