//! `fanpipe spool repair`.

use std::path::Path;

pub fn run(_folder: &Path) -> anyhow::Result<()> {
    anyhow::bail!("repair is not built yet")
}
