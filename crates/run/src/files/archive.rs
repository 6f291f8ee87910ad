//! A file or a folder as a stream of bytes.
//!
//! Each record is a line of JSON, and a file's contents follow its record. Unlike in a tar file, a
//! record holds no path, but only a name in the folder that is open. So nothing in a stream can
//! lead outside the place where it is unpacked. A stream also has a definite end, so one that has
//! been cut short is never taken for whole.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

use super::cleaner::{Cleaner, Removal};
use super::paths::join;

/// The start of the name of whatever is still arriving, and of leases. No archive holds these.
pub const TEMPORARY: &str = ".fanpipe-part-";
const LONGEST_RECORD: u64 = 64 << 10;
/// Set-user-ID and the like are not kept.
const PERMISSIONS: u32 = 0o777;
const OWNER_ONLY: u32 = 0o700;

#[derive(Serialize, Deserialize)]
enum Record {
    /// The first has an empty name.
    Entry(OsString, Kind),
    /// Closes the innermost folder.
    End,
}

#[derive(Serialize, Deserialize)]
pub enum Kind {
    File { mode: u32, size: u64 },
    Folder { mode: u32 },
    Link(OsString),
}

/// Writes what `path` names. A link is followed there, and stays a link within a folder.
pub fn pack(path: &Path, out: &mut impl Write) -> anyhow::Result<()> {
    let found = path.metadata()?;
    ensure!(found.is_file() || found.is_dir(), "it is neither a file nor a folder");
    // Each open folder, with the names in it that are still to come.
    let mut open = Vec::from_iter(pack_entry(path.into(), OsString::new(), &found, out)?);
    while let Some((folder, names)) = open.last_mut() {
        let Some(name) = names.pop() else {
            open.pop();
            write_record(&Record::End, out)?;
            continue;
        };
        let path = join(folder, name.as_ref());
        let packed = match path.symlink_metadata() {
            // Local jobs may be at work in the folder.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => Err(error.into()),
            Ok(found) => pack_entry(path.clone(), name, &found, out),
        };
        open.extend(packed.with_context(|| format!("at {path:?}"))?);
    }
    Ok(())
}

/// Returns a folder's path and the names in it.
fn pack_entry(
    path: PathBuf,
    name: OsString,
    found: &Metadata,
    out: &mut impl Write,
) -> anyhow::Result<Option<(PathBuf, Vec<OsString>)>> {
    let mode = found.permissions().mode();
    if found.is_dir() {
        let names = fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| !name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()));
        write_record(&Record::Entry(name, Kind::Folder { mode }), out)?;
        return Ok(Some((path, names)));
    } else if found.is_file() {
        let file = File::open(&path)?;
        let size = file.metadata()?.len();
        write_record(&Record::Entry(name, Kind::File { mode, size }), out)?;
        let mut contents = io::BufReader::with_capacity(size.min(1 << 17) as usize, file);
        ensure!(copy_exactly(&mut contents, size, out)?, "it shrank while it was read");
    } else if found.is_symlink() {
        write_record(&Record::Entry(name, Kind::Link(path.read_link()?.into())), out)?;
    } else {
        log::warn!("{path:?} is left out, as it is not a file, a folder or a link");
    }
    Ok(None)
}

fn write_record(record: &Record, out: &mut impl Write) -> anyhow::Result<()> {
    Ok(out.write_all(&[&serde_json::to_vec(record)?[..], b"\n"].concat())?)
}

/// Returns whether there were that many bytes.
fn copy_exactly(from: &mut impl BufRead, size: u64, to: &mut impl Write) -> io::Result<bool> {
    let mut from = from.take(size);
    while let bytes @ [_, ..] = from.fill_buf()? {
        let length = bytes.len();
        to.write_all(bytes)?;
        from.consume(length);
    }
    Ok(from.limit() == 0)
}

/// An archive's contents, under a temporary name beside their own. Whatever has not been moved away
/// from there is removed on drop.
pub struct Unpacked<'a> {
    cleaner: &'a Cleaner,
    temporary: PathBuf,
    path: PathBuf,
    /// By their paths within the archive. A folder comes before what it holds.
    entries: Vec<(PathBuf, Kind)>,
}

/// One file, folder or link that has been unpacked.
pub struct Entry<'a> {
    /// Where it is.
    pub from: PathBuf,
    /// Where it belongs.
    pub to: PathBuf,
    pub kind: &'a Kind,
}

impl Entry<'_> {
    /// Whether what is already at `to` has the same contents.
    pub fn is_in_place(&self) -> io::Result<bool> {
        match self.kind {
            &Kind::File { size, .. } => {
                let found = self.to.metadata()?;
                Ok(found.is_file() && found.len() == size && are_equal(&self.from, &self.to)?)
            }
            Kind::Folder { .. } => Ok(false),
            Kind::Link(target) => Ok(self.to.read_link().is_ok_and(|it| it.as_os_str() == target)),
        }
    }
}

fn are_equal(first: &Path, second: &Path) -> io::Result<bool> {
    let open = |path| File::open(path).map(|file| io::BufReader::with_capacity(1 << 17, file));
    let (mut first, mut second) = (open(first)?, open(second)?);
    loop {
        let (left, right) = (first.fill_buf()?, second.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        first.consume(length);
        second.consume(length);
    }
}

impl<'a> Unpacked<'a> {
    /// Reads one archive, which is meant for `path`. The parent folder must exist.
    pub fn read(
        input: &mut impl BufRead,
        path: &Path,
        cleaner: &'a Cleaner,
    ) -> anyhow::Result<Self> {
        let name = format!("{TEMPORARY}{:016x}", fanpipe_os::random_id());
        let temporary = join(path.parent().unwrap_or(path), name.as_ref());
        cleaner.add(&temporary, Removal::Whole);
        let mut unpacked = Self { cleaner, temporary, path: path.into(), entries: Vec::new() };
        let mut open: Vec<PathBuf> = Vec::new();
        while unpacked.entries.is_empty() || !open.is_empty() {
            let (within, kind) = match (read_record(input)?, open.last()) {
                (Record::End, Some(_)) => {
                    open.pop();
                    continue;
                }
                (Record::Entry(name, kind @ (Kind::File { .. } | Kind::Folder { .. })), None)
                    if name.is_empty() =>
                {
                    (PathBuf::new(), kind)
                }
                (Record::Entry(name, kind), Some(folder))
                    if Path::new(&name).file_name() == Some(&name) =>
                {
                    (folder.join(name), kind)
                }
                (Record::Entry(name, _), _) => bail!("{name:?} was sent, which is no part of it"),
                (Record::End, None) => bail!("nothing was sent"),
            };
            create(&join(&unpacked.temporary, &within), &kind, input)?;
            open.extend(matches!(kind, Kind::Folder { .. }).then(|| within.clone()));
            unpacked.entries.push((within, kind));
        }
        Ok(unpacked)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        self.entries.iter().map(|(within, kind)| Entry {
            from: join(&self.temporary, within),
            to: join(&self.path, within),
            kind,
        })
    }

    /// Gives the folders that `is_new` their permissions. That comes last, as nothing can be moved
    /// into or out of a folder that is read-only.
    pub fn restrict_folders(&self, is_new: impl Fn(&Path) -> bool) -> io::Result<()> {
        self.entries().rev().try_for_each(|entry| match entry.kind {
            &Kind::Folder { mode } if is_new(&entry.to) => {
                fs::set_permissions(entry.to, Permissions::from_mode(mode & PERMISSIONS))
            }
            _ => Ok(()),
        })
    }
}

impl Drop for Unpacked<'_> {
    fn drop(&mut self) {
        self.cleaner.remove(&self.temporary, Removal::Whole);
    }
}

fn read_record(input: &mut impl BufRead) -> anyhow::Result<Record> {
    let mut line = Vec::new();
    input.take(LONGEST_RECORD).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), "it was cut short");
    serde_json::from_slice(&line).context("what was sent is not an archive")
}

/// Each of these calls fails if the name is taken, so none follows a link.
fn create(path: &Path, kind: &Kind, input: &mut impl BufRead) -> anyhow::Result<()> {
    match kind {
        &Kind::File { mode, size } => {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            ensure!(copy_exactly(input, size, &mut file)?, "it was cut short");
            file.set_permissions(Permissions::from_mode(mode & PERMISSIONS))?;
            fanpipe_os::close(file)?;
        }
        Kind::Folder { .. } => DirBuilder::new().mode(OWNER_ONLY).create(path)?,
        Kind::Link(target) => symlink(target, path)?,
    }
    Ok(())
}
