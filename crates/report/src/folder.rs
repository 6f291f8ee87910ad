//! The folder that holds the report sockets of this user's tools.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use anyhow::{Context, ensure};

/// Returns the folder, and creates it if necessary. It is not under `XDG_RUNTIME_DIR`, because
/// tools that cron or `su` started would then use a different one.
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

/// Where this process offers its reports.
pub fn own_socket() -> anyhow::Result<PathBuf> {
    Ok(open()?.join(std::process::id().to_string()))
}
