//! The folder in which this user's tools offer their reports.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use anyhow::{Context, ensure};

/// Creates it if need be. `XDG_RUNTIME_DIR` would hide tools that cron or `su` started.
pub fn open() -> anyhow::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let default = || format!("/tmp/fanpipe-{user}").into();
    let folder = std::path::absolute(std::env::var_os("FANPIPE_RUN_DIR").unwrap_or_else(default))?;
    let context = || format!("cannot use {}", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(context)?;
    let found = fs::symlink_metadata(&folder).with_context(context)?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0,
        "{}: it is not private to this user; `chmod 700` it, or set FANPIPE_RUN_DIR to another \
         folder, and then restart the tools",
        context()
    );
    Ok(folder)
}
