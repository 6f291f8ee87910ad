//! A file that each run writes afresh. What an earlier run left is replaced and not cut, because
//! another program may be reading it.
//!
//! If the run reads a pipe, the earlier contents may be its input, now or later, in whole or in part.
//! So the file stays as it is until the run has finished, and then its contents are kept beside it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

/// Added to the file's name for the new contents, until the run has finished.
const PARTIAL: &str = ".partial";

/// Added to the file's name for the earlier contents, from then on.
const EARLIER: &str = ".earlier";

pub struct RewrittenFile {
    file: File,
    /// The file's own path, behind any symbolic links, while it holds an earlier run's contents.
    stale: Option<PathBuf>,
    may_be_input: bool,
    /// The path of `file`, while that is the one for the new contents.
    partial: Option<PathBuf>,
}

impl RewrittenFile {
    pub fn open(path: &Path, may_be_input: bool) -> anyhow::Result<Self> {
        let mut file = File::options().append(true).create(true).open(path)?;
        let (metadata, mut stale) = (file.metadata()?, None);
        if let Some(stream) = standard_stream(&metadata) {
            // Sharing the stream's position keeps the two from writing over each other.
            file = stream;
        } else if metadata.is_file() && metadata.len() > 0 && !names_descriptor(path) {
            let path = path.canonicalize()?;
            if may_be_input {
                // A folder that takes no new file is reported before any job has run.
                new_file_beside(&path).context("replacing it takes a new file in its folder")?;
            }
            stale = Some(path);
        }
        Ok(Self { file, stale, may_be_input, partial: None })
    }

    /// Adds all of the bytes or none. The first call starts the new contents.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.stale.clone().filter(|_| self.partial.is_none()) {
            None => self.add_whole(bytes),
            Some(path) if self.may_be_input => {
                let partial = with_suffix(&path, PARTIAL);
                self.replace(&partial, bytes)?;
                if !bytes.is_empty() {
                    log::info!(
                        "failed jobs go to {} until the run has finished",
                        partial.display()
                    );
                }
                self.partial = Some(partial);
                Ok(())
            }
            Some(path) => {
                self.stale = None;
                match self.replace(&path, bytes) {
                    Err(error) if forbids_replacing(&error) => {
                        self.file.set_len(0).and_then(|()| self.add_whole(bytes))
                    }
                    result => result,
                }
            }
        }
    }

    /// The run has dealt with all the jobs that it was to take.
    pub fn finish(&mut self) -> io::Result<()> {
        self.append(b"")?;
        if let (Some(path), Some(partial)) = (&self.stale, &self.partial) {
            if path.exists() {
                let earlier = with_suffix(path, EARLIER);
                fs::rename(path, &earlier)?;
                log::info!("the earlier failed jobs are now in {}", earlier.display());
            }
            fs::rename(partial, path)?;
            (self.stale, self.partial) = (None, None);
        }
        Ok(())
    }

    fn add_whole(&mut self, bytes: &[u8]) -> io::Result<()> {
        let before = self.file.metadata()?;
        self.file.write_all(bytes).inspect_err(|_| {
            // A full disk may have taken half a job, which would later be run as a whole one.
            if before.is_file() && standard_stream(&before).is_none() {
                let _ = self.file.set_len(before.len());
            }
        })
    }

    /// Goes on in a new file at `path`, which starts with `bytes`.
    fn replace(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (old, mut new) = (self.file.metadata()?, new_file_beside(path)?);
        // Only root may give a file away, and others only to a group of their own.
        let _ = fchown(&new, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&new, None, Some(old.gid())));
        new.as_file().set_permissions(old.permissions())?;
        new.as_file_mut().write_all(bytes)?;
        self.file = new.persist(path)?;
        Ok(())
    }
}

impl Drop for RewrittenFile {
    fn drop(&mut self) {
        if let (Some(path), Some(partial)) = (&self.stale, &self.partial) {
            let (path, partial) = (path.display(), partial.display());
            log::warn!("{path} is unchanged, and this run's failed jobs are in {partial}");
        }
    }
}

/// Whether the file is mounted by itself, as by Docker's `-v`, or its folder may not be changed.
fn forbids_replacing(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), ResourceBusy | PermissionDenied | ReadOnlyFilesystem)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn new_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    tempfile::Builder::new().prefix(".fanpipe-").append(true).tempfile_in(folder)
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
