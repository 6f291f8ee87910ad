//! Checks that a command has made what `--fetch` names.
//!
//! A path may exist before its job: on a local slot, in `--workdir`, or within a copied folder. It
//! is the user's, so it is not moved away. It counts as a result only once it has changed.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use fanpipe_format::template::Values;
use fanpipe_protocol::Verdict;

use super::paths::{Paths, find};

/// The paths that one job must make, each with the digest of the old files that it must change.
pub struct Outputs(Vec<(PathBuf, Option<u64>)>);

impl Outputs {
    /// Call this just before the command starts.
    pub fn note(paths: &Paths, job: &Values<'_>) -> anyhow::Result<Self> {
        let copies = paths.copies(job)?;
        let note = |path: PathBuf| {
            // An input may come back as it was, as from a formatter that has found nothing to do.
            let is_input = copies.iter().chain(&paths.once).any(|copy| *copy == path);
            let old = if is_input { Vec::new() } else { stamps(&path) };
            if let Some(newest) = old.last() {
                newest.await_next_tick();
            }
            (path, digest(&old))
        };
        Ok(Self(paths.outputs(job)?.into_iter().map(note).collect()))
    }

    /// A command that has not made all of its files has failed, and so has its whole batch.
    pub fn require(&self, verdict: &mut Verdict) {
        if *verdict == Verdict::Done
            && let Err(error) = self.check()
        {
            *verdict = Verdict::Failed(format!("{error:#}"));
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        for (path, old) in &self.0 {
            find(path, "the command has not made it")
                .with_context(|| format!("cannot fetch {path:?}"))?;
            ensure!(
                old.is_none() || *old != digest(&stamps(path)),
                "cannot fetch {path:?}: it is older than the job, and the command has not written it"
            );
        }
        Ok(())
    }
}

/// Differs after any write. Unlike the time of modification, that of a change cannot be set back.
#[derive(Hash, PartialEq, Eq, PartialOrd, Ord)]
struct Stamp {
    changed: Duration,
    inode: u64,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self { changed, inode: file.ino() }
    }

    /// A disk's clock moves in ticks, so a write just after another would not show.
    fn await_next_tick(&self) {
        let has_whole_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if has_whole_seconds { 2000 } else { 20 });
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        std::thread::sleep(tick.saturating_sub(now.saturating_sub(self.changed)));
    }
}

/// Has one for each file or link at `path` or below. As in an archive, only `path` is followed.
/// The newest comes last.
fn stamps(path: &Path) -> Vec<Stamp> {
    let named = [path.symlink_metadata(), path.metadata()].into_iter().flatten();
    let mut stamps = Vec::from_iter(named.filter(|it| !it.is_dir()).map(|it| Stamp::of(&it)));
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                found => stamps.extend(found.map(|file| Stamp::of(&file))),
            }
        }
    }
    stamps.sort();
    stamps
}

fn digest(stamps: &[Stamp]) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    stamps.hash(&mut hasher);
    (!stamps.is_empty()).then(|| hasher.finish())
}
