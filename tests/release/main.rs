//! Today's tools beside those of the latest release, whose commit is in `commit.txt`.

mod flags;
mod pipelines;
mod reports;
mod stored;
#[allow(dead_code, unused_imports, reason = "shared with the main suite, which uses all of it")]
#[path = "../support/mod.rs"]
mod support;
mod versions;
