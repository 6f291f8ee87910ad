//! Decides who may remove a path from a `--workdir` that other hosts, or the run itself, may share.
//!
//! A host that has been cut off cannot ask the run, so the answer is kept on the disk. A *lease* is
//! an empty folder, within one that stands for the path. A host removes a path only by its lease.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::archive::TEMPORARY;
use super::cleaner::{Removal, remove};
use super::paths::{digest, parents};

/// Each has the absolute path of its folder.
#[derive(Clone, Serialize, Deserialize)]
pub enum Lease {
    /// For a copy or a parent folder. A host that ends its lease and finds no other removes the path.
    Shared(OsString),
    /// For what one attempt makes at a fetched path. The next attempt revokes it.
    Exclusive(OsString),
}

impl Lease {
    pub fn shared(path: &Path) -> io::Result<Self> {
        new_name_in(shared_leases(path)).map(Self::Shared)
    }

    pub fn exclusive(path: &Path) -> io::Result<Self> {
        new_name_in(exclusive_leases(path)).map(Self::Exclusive)
    }

    /// Another host may be removing the empty folders on the way, so this tries twice.
    pub fn take(&self) -> io::Result<()> {
        fs::create_dir_all(self.folder()).or_else(|_| fs::create_dir_all(self.folder()))
    }

    pub fn is_held(&self) -> bool {
        self.folder().exists()
    }

    /// Removes `path`, unless it has become somebody else's. The worker may be killed at any step, and
    /// its cleaner then calls this again. So the right to remove the path goes only after the path.
    pub fn end(&self, path: &Path, removal: Removal) -> io::Result<()> {
        let (own, all) = (self.folder(), self.folder().with_file_name(""));
        match self {
            Self::Shared(_) => {
                let _ = fs::remove_dir(own);
                if fs::read_dir(&all).is_ok_and(|mut leases| leases.next().is_none()) {
                    match remove(path, removal) {
                        Err(error) if removal == Removal::Whole => return Err(error),
                        // A folder that is not empty has become the user's.
                        _ => drop(fs::remove_dir(&all)),
                    }
                }
                let _ = all.parent().map(fs::remove_dir);
            }
            Self::Exclusive(_) => {
                let removed = own.join("removed");
                remove(&removed, Removal::Whole)?;
                // This finds nothing once the lease is revoked. A check before it would leave a gap,
                // in which the host could stand still for any time.
                match fs::rename(path, removed) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => remove(own, Removal::Whole)?,
                }
                let _ = fs::remove_dir(all);
            }
        }
        Ok(())
    }

    fn folder(&self) -> &Path {
        let (Self::Shared(folder) | Self::Exclusive(folder)) = self;
        folder.as_ref()
    }
}

/// Whether another host has made `path`, and will remove it unless this one has a lease too.
pub fn is_shared(path: &Path) -> bool {
    shared_leases(path).exists()
}

/// After this, no earlier attempt can remove the fetched `path`.
pub fn revoke(path: &Path) -> io::Result<()> {
    remove(&exclusive_leases(path), Removal::Whole)
}

/// In the run's own folder: makes the folders on the way to `path`, which no host may then remove.
pub fn make_lasting_parents(path: &Path) -> io::Result<()> {
    parents(path).try_for_each(|parent| remove(&shared_leases(parent), Removal::Whole))?;
    parents(path).next().map_or(Ok(()), fs::create_dir_all)
}

/// These are all in one place, so that commands find nothing extra in a copied folder.
fn shared_leases(path: &Path) -> PathBuf {
    format!("{TEMPORARY}leases/{:032x}", digest(path)).into()
}

/// These are beside the path, so that they are on its disk, and are found by any way to its folder.
fn exclusive_leases(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    path.with_file_name(format!("{TEMPORARY}lease-{:032x}", digest(name.as_ref())))
}

fn new_name_in(leases: PathBuf) -> io::Result<OsString> {
    Ok(std::path::absolute(leases)?.join(format!("{:016x}", fanpipe_os::random_id())).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ends a lease in a folder that has these paths, and returns the names that are left there.
    fn left_after(lease: fn(OsString) -> Lease, paths: &[&str]) -> Vec<OsString> {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        paths.iter().for_each(|path| fs::create_dir_all(at(*path)).unwrap());
        lease(at("leases/all/own").into()).end(&at("path"), Removal::Whole).unwrap();
        root.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn an_end_that_was_interrupted_at_any_step_can_be_repeated() {
        for paths in
            [&["path", "leases/all/own"][..], &["path", "leases/all"], &["leases/all"], &["leases"]]
        {
            assert!(left_after(Lease::Shared, paths).is_empty(), "{paths:?}");
        }
        // A command that is being killed has made the path again.
        let paths = ["path/new", "leases/all/own/removed/old"];
        assert_eq!(left_after(Lease::Exclusive, &paths), ["leases"]);
    }

    #[test]
    fn a_path_stays_if_its_lease_is_revoked_or_another_host_has_one() {
        for lease in [Lease::Shared, Lease::Exclusive] {
            for paths in [&["path"][..], &["path", "leases/all/other"]] {
                assert!(left_after(lease, paths).contains(&"path".into()), "{paths:?}");
            }
        }
    }
}
