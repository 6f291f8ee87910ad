//! Gives each path on this machine to the first job that would write it, whichever flag names it.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::ensure;

/// It keeps only a digest of each path.
pub struct Claims {
    working_folder: PathBuf,
    taken: HashSet<u128>,
    /// The folders that hold a path that is taken.
    around: HashSet<u128>,
}

impl Claims {
    pub fn new() -> Self {
        let working_folder = std::env::current_dir().unwrap_or_default();
        Self { working_folder, taken: HashSet::new(), around: HashSet::new() }
    }

    /// Takes all the paths of one job, or none. No path may be the same as another, or within it.
    pub fn claim(&mut self, names: &[PathBuf]) -> anyhow::Result<()> {
        let paths = Vec::from_iter(names.iter().map(|name| self.resolve(name)));
        for (index, (name, path)) in names.iter().zip(&paths).enumerate() {
            for (other_name, other) in names.iter().zip(&paths).take(index) {
                ensure!(
                    !path.starts_with(other) && !other.starts_with(path),
                    "it would write both {other_name:?} and {name:?}, which overlap"
                );
            }
            ensure!(
                !self.taken.contains(&digest(path)),
                "an earlier job also writes {name:?}; to give each job its own path, use a \
                 placeholder such as {{#}}"
            );
            ensure!(
                !self.around.contains(&digest(path)),
                "an earlier job writes a part of {name:?}"
            );
            ensure!(
                !folders_of(path).any(|folder| self.taken.contains(&folder)),
                "{name:?} is within a path that an earlier job writes"
            );
        }
        self.taken.extend(paths.iter().map(|path| digest(path)));
        self.around.extend(paths.iter().flat_map(|path| folders_of(path)));
        Ok(())
    }

    /// `out/x`, `out/a/../x` and `$PWD/out/x` are taken for the same file. Links are not followed.
    fn resolve(&self, name: &Path) -> PathBuf {
        let mut path = self.working_folder.clone();
        for part in name.components() {
            match part {
                Component::ParentDir => drop(path.pop()),
                _ => path.push(part),
            }
        }
        path
    }
}

fn folders_of(path: &Path) -> impl Iterator<Item = u128> {
    path.ancestors().skip(1).map(digest)
}

fn digest(path: &Path) -> u128 {
    twox_hash::XxHash3_128::oneshot(path.as_os_str().as_encoded_bytes())
}
