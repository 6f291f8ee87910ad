//! The variables of `--env`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, ensure};
use bstr::ByteSlice;

/// Reads `NAME=VALUE`, or `NAME` with the value that it has here. No error shows a value.
pub fn parse(word: &OsString) -> anyhow::Result<(OsString, OsString)> {
    let given = word.as_bytes().split_once_str("=");
    let name = given.map_or(&**word, |(name, _)| OsStr::from_bytes(name));
    ensure!(!name.is_empty(), "--env needs the name of a variable");
    let value = match given {
        Some((_, value)) => OsStr::from_bytes(value).into(),
        None => std::env::var_os(name).with_context(|| {
            format!("--env names {name:?}, which is not set here; export it, or write NAME=VALUE")
        })?,
    };
    Ok((name.into(), value))
}
