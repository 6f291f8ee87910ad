//! The folder in which a host's commands run, and the record of what the run has made in it.
//!
//! Jobs share folders, and their copies may overlap. So each path counts the holds on it, and is
//! removed with the last one. A path that the run has not made is never removed from `--workdir`.
//! Other hosts may share that folder, so each path that is held there also has a `Lease`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, DirBuilder};
use std::io::{self, BufRead};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, bail, ensure};
use fanpipe_consumer::CommandConfig;

use super::archive::{Entry, Kind, Unpacked};
use super::cleaner::{Cleaner, Cleanup, Removal, remove, unlock};
use super::lease::{self, Lease};
use super::paths::{look_at, parents};

pub struct WorkFolder {
    is_private: bool,
    cleaner: Cleaner,
    made: Mutex<Made>,
}

/// For each path, the number of holds and how it is removed.
type Made = HashMap<PathBuf, (u64, Cleanup)>;

impl WorkFolder {
    /// Makes a private folder and enters it, unless this process is in the user's `--workdir`.
    pub fn enter(has_workdir: bool, command: &CommandConfig) -> anyhow::Result<Arc<Self>> {
        let cleaner = Cleaner::start()?;
        if !has_workdir {
            let path = new_private_path(command)?;
            cleaner.add(&path, Removal::Whole);
            fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| DirBuilder::new().mode(0o700).create(&path))
                .and_then(|()| std::env::set_current_dir(&path))
                .with_context(|| format!("cannot create {path:?}"))?;
        }
        Ok(Arc::new(Self { is_private: !has_workdir, cleaner, made: Mutex::default() }))
    }

    pub fn hold(self: &Arc<Self>) -> Hold {
        Hold { folder: Arc::clone(self), paths: BTreeSet::new() }
    }

    fn made(&self) -> MutexGuard<'_, Made> {
        self.made.lock().expect("no holder panics")
    }
}

/// `/tmp` is often small, or in memory, or forbids programs. The cache is where this program runs.
fn new_private_path(command: &CommandConfig) -> anyhow::Result<PathBuf> {
    let folder = |name| command.variable(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let parent = folder("TMPDIR").or_else(|| Some(cache()?.join("fanpipe")));
    let parent = parent.context("neither TMPDIR nor HOME names a place for the files")?;
    Ok(parent.join(format!("work-{:016x}", fanpipe_os::random_id())))
}

/// Keeps some paths in place until it is dropped.
pub struct Hold {
    folder: Arc<WorkFolder>,
    /// A folder comes before what it holds.
    paths: BTreeSet<PathBuf>,
}

impl Hold {
    /// Reads an archive, and puts its contents at `path`.
    pub fn unpack(&mut self, input: &mut impl BufRead, path: &Path) -> anyhow::Result<()> {
        self.make_parents(path)?;
        let folder = Arc::clone(&self.folder);
        let unpacked = Unpacked::read(input, path, &folder.cleaner)?;
        // In `--workdir`, what a command adds to a copied folder is the user's.
        let removal = if folder.is_private { Removal::Whole } else { Removal::Alone };
        let mut new_folders = HashSet::new();
        for entry in unpacked.entries() {
            match entry.kind {
                Kind::Folder { .. } if self.make_folder(&entry.to, removal)? => {
                    new_folders.insert(entry.to);
                }
                Kind::Folder { .. } => {}
                _ => self.place(&entry)?,
            }
        }
        Ok(unpacked.restrict_folders(|path| new_folders.contains(path))?)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    pub fn make_parents(&mut self, path: &Path) -> anyhow::Result<()> {
        let parents = Vec::from_iter(parents(path));
        parents.into_iter().rev().try_for_each(|it| self.make_folder(it, Removal::Alone).map(drop))
    }

    /// Takes over what a command will make at `path`.
    pub fn reserve(&mut self, path: &Path) -> anyhow::Result<()> {
        let folder = Arc::clone(&self.folder);
        let mut made = folder.made();
        match made.get(path) {
            // It has been copied, so the command is to change it.
            Some((1.., _)) => {}
            // An earlier job's file must not pass for this one's.
            _ if folder.is_private => remove(path, Removal::Whole)?,
            _ => {
                lease::revoke(path)?;
                if look_at(path)?.is_none() {
                    self.add(&mut made, path, Removal::Whole)?;
                    // If this host has stood still, another attempt may have delivered meanwhile.
                    look_at(path)?.map_or(Ok(()), |_| lease::revoke(path))?;
                }
                return Ok(());
            }
        }
        Ok(self.add(&mut made, path, Removal::Whole)?)
    }

    /// Returns whether the folder is new.
    fn make_folder(&mut self, path: &Path, removal: Removal) -> anyhow::Result<bool> {
        let folder = Arc::clone(&self.folder);
        let mut made = folder.made();
        let found = look_at(path)?;
        match &found {
            Some(found) if found.is_symlink() => {
                bail!("{path:?} is a link on the host, which could lead out of the working folder")
            }
            Some(found) if !found.is_dir() => bail!("{path:?} is a file on the host"),
            Some(_) if !made.contains_key(path) && !lease::is_shared(path) => {}
            Some(_) => self.add(&mut made, path, removal)?,
            None => {
                self.add(&mut made, path, removal)?;
                // Hosts that share a disk may make it at the same moment.
                fs::create_dir_all(path)?;
            }
        }
        Ok(found.is_none())
    }

    fn place(&mut self, entry @ Entry { from, to, kind }: &Entry<'_>) -> anyhow::Result<()> {
        let folder = Arc::clone(&self.folder);
        let mut made = folder.made();
        let mut is_in_use = made.get(to).is_some_and(|&(holds, _)| holds > 0);
        if !is_in_use && !folder.is_private && look_at(to)?.is_some() {
            is_in_use = lease::is_shared(to);
            ensure!(
                entry.is_in_place()?,
                "--workdir already has {to:?} with other contents, which are not overwritten"
            );
            if !is_in_use {
                return Ok(());
            }
        }
        self.add(&mut made, to, Removal::Alone)?;
        // A link that came within a folder gives way once a job names it.
        let gives_way =
            |found: fs::Metadata| found.is_symlink() && matches!(kind, Kind::File { .. });
        if !is_in_use || look_at(to)?.is_none_or(gives_way) {
            fs::rename(from, to)?;
        }
        Ok(())
    }

    fn add(&mut self, made: &mut Made, path: &Path, removal: Removal) -> io::Result<()> {
        let (holds, cleanup) = made.entry(path.into()).or_insert((0, removal.into()));
        let is_news = *holds == 0 || (removal == Removal::Whole && cleanup.removal != removal);
        *holds += u64::from(self.paths.insert(path.into()));
        if is_news {
            cleanup.removal = removal;
        }
        if is_news && !self.folder.is_private {
            let lease = match removal {
                Removal::Alone => Lease::shared(path)?,
                Removal::Whole => Lease::exclusive(path)?,
            };
            let lease = cleanup.lease.get_or_insert(lease).clone();
            self.folder.cleaner.add(path, cleanup.clone());
            lease.take()?;
        }
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let (mut made, mut unheld) = (self.folder.made(), Vec::new());
        for path in &self.paths {
            if let Some((holds, cleanup)) = made.get_mut(path) {
                *holds -= 1;
                if *holds == 0 {
                    if cleanup.lease.as_ref().is_none_or(Lease::is_held) {
                        unlock(path);
                    }
                    unheld.push((path, cleanup.clone()));
                }
            }
        }
        for (path, cleanup) in unheld.into_iter().rev() {
            if cleanup.lease.is_some() {
                self.folder.cleaner.remove(path, cleanup);
            } else if self.folder.is_private && cleanup.run(path).is_err() {
                continue;
            }
            made.remove(path);
        }
    }
}
