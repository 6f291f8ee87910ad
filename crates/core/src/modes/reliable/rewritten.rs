//! A file that each run writes afresh. What an earlier run left is replaced and never cut, because
//! another program may be reading it, even to feed this very run.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

use crate::config::KeepEarlier;

pub struct RewrittenFile {
    file: File,
    /// The file's own path, behind any symbolic links, while it holds an earlier run's contents.
    stale: Option<PathBuf>,
    keep: KeepEarlier,
    /// The name under which the earlier contents are kept.
    kept: Option<PathBuf>,
}

impl RewrittenFile {
    pub fn open(path: &Path, keep: KeepEarlier) -> anyhow::Result<Self> {
        let mut file = File::options().append(true).create(true).open(path)?;
        let (metadata, mut stale) = (file.metadata()?, None);
        if let Some(stream) = standard_stream(&metadata) {
            // Sharing the stream's position keeps the two from writing over each other.
            file = stream;
        } else if metadata.is_file() && metadata.len() > 0 && !names_descriptor(path) {
            let path = path.canonicalize()?;
            // A folder that takes no new file is reported before any job has run.
            new_file_beside(&path)?;
            stale = Some(path);
        }
        Ok(Self { file, stale, keep, kept: None })
    }

    /// Adds all of the bytes or none. The first call also drops the earlier contents.
    pub fn append(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        if let Some(path) = self.stale.take() {
            return self.replace(&path, bytes);
        }
        let before = self.file.metadata()?;
        Ok(self.file.write_all(bytes).inspect_err(|_| {
            // A full disk may have taken half a job, which would later be run as a whole one.
            if before.is_file() && standard_stream(&before).is_none() {
                let _ = self.file.set_len(before.len());
            }
        })?)
    }

    /// The run has dealt with all the jobs that it was to take.
    pub fn finish(&mut self) -> anyhow::Result<()> {
        if self.keep == KeepEarlier::UntilFinished {
            self.keep = KeepEarlier::Never;
            // If the user has removed it already, all is well.
            let _ = self.kept.take().map(fs::remove_file);
        }
        self.append(b"")
    }

    fn replace(&mut self, path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
        let (old, mut new) = (self.file.metadata()?, new_file_beside(path)?);
        // Only root may give a file away, and others only to a group of their own.
        let _ = fchown(&new, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&new, None, Some(old.gid())));
        new.as_file().set_permissions(old.permissions())?;
        new.as_file_mut().write_all(bytes)?;
        if self.keep != KeepEarlier::Never && path.exists() {
            let mut kept = path.as_os_str().to_owned();
            kept.push(format!(".earlier-{:08x}", fanpipe_os::random_id() as u32));
            // Some file systems have no hard links.
            fs::hard_link(path, &kept).or_else(|_| fs::rename(path, &kept))?;
            self.kept = Some(kept.into());
        }
        self.file = new.persist(path).map_err(io::Error::from)?;
        Ok(())
    }
}

impl Drop for RewrittenFile {
    fn drop(&mut self) {
        if let Some(kept) = &self.kept {
            log::warn!(
                "the run may not have read all its input, so the earlier failed jobs stay in {}",
                kept.display()
            );
        }
    }
}

fn new_file_beside(path: &Path) -> anyhow::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let file = tempfile::Builder::new().prefix(".fanpipe-").append(true).tempfile_in(folder);
    file.context("replacing it takes a new file in its folder")
}

/// This process's stdout or stderr, if it is redirected to this regular file.
fn standard_stream(file: &Metadata) -> Option<File> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let streams = [stdout.as_fd(), stderr.as_fd()].map(|fd| fd.try_clone_to_owned());
    streams.into_iter().flatten().map(File::from).find(|stream| {
        let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
        file.is_file() && stream.metadata().is_ok_and(is_same)
    })
}

/// Whoever has opened the descriptor has chosen whether the file starts empty.
fn names_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}
