//! Gives a job's fetched files their names on the run's machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::archive::{Entry, Kind, Unpacked};
use super::cleaner::{Removal, remove};
use super::lease;
use super::paths::look_at;

/// The paths that a job's attempts have added here. If a host is lost just after it has delivered,
/// the job runs again, and none of these may stay among the new files.
#[derive(Default)]
pub struct Delivery(Vec<PathBuf>);

impl Delivery {
    pub fn replace_with(&mut self, arrived: Vec<Unpacked<'_>>) -> anyhow::Result<()> {
        for path in self.0.drain(..) {
            remove(&path, Removal::Whole).with_context(|| format!("cannot replace {path:?}"))?;
        }
        arrived.iter().try_for_each(|unpacked| {
            self.place(unpacked).with_context(|| format!("cannot write {:?}", unpacked.path()))
        })
    }

    /// A folder that is already here keeps its other files, as it would under a local command.
    fn place(&mut self, unpacked: &Unpacked<'_>) -> anyhow::Result<()> {
        lease::revoke(unpacked.path())?;
        let (mut merged, mut moved) = (Vec::new(), None::<PathBuf>);
        for Entry { from, to, kind } in unpacked.entries() {
            if moved.as_ref().is_some_and(|moved| to.starts_with(moved)) {
                continue;
            }
            let (found, is_folder) = (look_at(&to)?, matches!(kind, Kind::Folder { .. }));
            match &found {
                Some(found) if found.is_dir() => {
                    ensure!(is_folder, "{to:?} is a folder here");
                    merged.push(to);
                    continue;
                }
                // A link is replaced, since following it would write somewhere else.
                Some(found) if found.is_symlink() && is_folder => fs::remove_file(&to)?,
                _ => {}
            }
            fs::rename(from, &to)?;
            self.0.extend(found.is_none().then(|| to.clone()));
            moved = Some(to);
        }
        // A host that was given up may have come back just now, and found the path still free.
        lease::revoke(unpacked.path())?;
        ensure!(look_at(unpacked.path())?.is_some(), "a host that shares this folder removed it");
        merged.sort();
        let is_new = |path: &Path| merged.binary_search_by(|it| it.as_path().cmp(path)).is_err();
        Ok(unpacked.restrict_folders(is_new)?)
    }
}
