//! Gives a host's persistent programs the Python package, of which this binary holds a copy.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Context;
use fanpipe_consumer::CommandConfig;

use crate::files::{Cleaner, Removal};

/// The name and the text of each file in `python/fanpipe`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));

/// Writes the package to a private folder, which stays until the cleaner is dropped.
pub fn install(command: &mut CommandConfig) -> anyhow::Result<Cleaner> {
    let folder = PathBuf::from(format!("/tmp/fanpipe-python-{:016x}", fanpipe_os::random_id()));
    let cleaner = Cleaner::start()?;
    cleaner.add(&folder, Removal::Whole);
    write_files(&folder).with_context(|| format!("cannot create {}", folder.display()))?;

    let mut path = OsString::from(&folder);
    if let Some(own) = command.variable("PYTHONPATH").filter(|own| !own.is_empty()) {
        path.extend([":".into(), own]);
    }
    command.variables.push(("PYTHONPATH".into(), path));
    // The slots of `fanpipe.map` add the other modules that they need.
    if command.setup.is_some() {
        command.variables.push(("FANPIPE_MODULES".into(), folder.into()));
    }
    Ok(cleaner)
}

fn write_files(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)?;
    ["fanpipe", "bin"].iter().try_for_each(|name| fs::create_dir(folder.join(name)))?;
    // A function that calls `fanpipe.map` itself finds its engine here.
    symlink(std::env::current_exe()?, folder.join("bin/fanpipe"))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(folder.join("fanpipe").join(name), text))
}
