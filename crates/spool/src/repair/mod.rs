//! `fanpipe spool repair`: rebuilds a damaged spool from all that is intact.
//!
//! SQLite's queries cannot reach the rows below a lost page, so the damaged file is read directly,
//! as <https://www.sqlite.org/fileformat2.html> describes it. It is never written.
//!
//! | files | job |
//! |---|---|
//! | `check` | decide whether the spool is damaged |
//! | `pages`, `tree`, `record`, `tables` | read the rows of a damaged file |
//! | `rebuild`, `jobs`, `draft`, `tally`, `report` | save what is intact, and count what is not |
//! | `swap` | replace the damaged file |

mod check;
mod draft;
mod jobs;
mod pages;
mod rebuild;
mod record;
mod report;
mod swap;
mod tables;
mod tally;
mod tree;

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use anyhow::{bail, ensure};

use self::pages::{Pages, u32_at};
use crate::error::cause;
use crate::store::database::{self, APPLICATION_ID, FILE, FOREIGN_FILE, NO_FILE, VERSION};
use crate::store::lock::{self, Lock};
use crate::store::unsaved;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

pub fn run(folder: &Path) -> anyhow::Result<()> {
    repair(folder).map_err(|error| {
        cause(error, folder).context(format!("cannot repair the spool {}", folder.display()))
    })
}

fn repair(folder: &Path) -> anyhow::Result<()> {
    let has = |name| folder.join(name).exists();
    ensure!(has(FILE) || has(swap::READY) || lock::last_synced(folder) > 0, NO_FILE);
    ensure!(!lock::is_held(folder), "a device or another repair is using it; stop that first");
    let lock = Lock::take(folder)?;
    let was_marked = lock::is_marked_damaged(folder);

    // Without the mark, someone has restored the spool, and the files beside it are out of date.
    if was_marked && has(swap::READY) {
        print("finishing a repair that was interrupted\n")?;
    } else {
        let pages = Pages::open(folder)?;
        let header = pages.read(1)?;
        let version = version_in(&header)?;
        swap::discard(folder)?;
        if !was_marked {
            swap::discard_unsaved(folder)?;
        }
        let may_be_intact = version.is_some() && is_writable(&header) && !has(unsaved::FILE);
        if may_be_intact && check::is_intact(folder)? {
            lock.set_mark(folder, false)?;
            return Ok(print("the spool is intact\n")?);
        }
        lock.set_mark(folder, true)?;
        if let Err(error) = write_draft(folder, &pages, version) {
            // The cause is worded first, while a full disk is still full.
            let error = cause(error, folder);
            // A spool that was still of some use stays so.
            let _ = swap::discard(folder).and_then(|()| lock.set_mark(folder, was_marked));
            return Err(error);
        }
    }
    let kept = swap::finish(folder)?;
    lock.set_mark(folder, false)?;
    let kept = kept.map(|path| format!("; the damaged file is {}", path.display()));
    Ok(print(&format!("the spool is repaired{}\n", kept.unwrap_or_default()))?)
}

/// A reader that has left, as `head` does, must not stop the repair. `fanpipe` exits 0 after a
/// broken pipe, so the spool would seem to be repaired.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// The report is printed before the swap begins, so that no kill can make a loss go unreported.
fn write_draft(folder: &Path, pages: &Pages, version: Option<i64>) -> anyhow::Result<()> {
    // SQLite cannot mistake an absolute path for a `file:` URI.
    let draft = std::path::absolute(folder.join(swap::DRAFT))?;
    let report = rebuild::rebuild(pages, version, folder, &draft)?;
    let was_wiped = lock::last_synced(folder) > 0 && pages.read(1)?.iter().all(|&byte| byte == 0);
    ensure!(version.is_some() || report.has_found_rows || was_wiped, FOREIGN_FILE);
    if let Ok(old) = folder.join(FILE).metadata() {
        fs::set_permissions(&draft, old.permissions())?;
        // If root repairs another user's spool, that user's device must still be able to write it.
        let _ = chown(&draft, Some(old.uid()), Some(old.gid()));
    }
    print(&report.to_string())?;
    Ok(swap::declare_ready(folder)?)
}

/// Reads the format version from the database's header, or returns `None` if the header is damaged.
/// It refuses a file that belongs to another program or to a later fanpipe.
fn version_in(header: &[u8]) -> anyhow::Result<Option<i64>> {
    let (Some(version), Some(id)) = (u32_at(header, 60), u32_at(header, 68)) else {
        return Ok(None);
    };
    let difference = (id ^ APPLICATION_ID as u32).to_be_bytes();
    match (difference.iter().filter(|&&byte| byte != 0).count(), i64::from(version)) {
        (0, version @ 1..=VERSION) => Ok(Some(version)),
        (0, version @ 1..) => bail!(database::too_new(version)),
        (2.., _) if header.starts_with(SQLITE_MAGIC) => bail!(FOREIGN_FILE),
        _ => Ok(None),
    }
}

/// SQLite reads a file whose header has an unknown "write version", but does not write it.
fn is_writable(header: &[u8]) -> bool {
    matches!(header.get(18), Some(1 | 2))
}
